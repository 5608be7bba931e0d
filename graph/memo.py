"""Remembering what was worked out about a graph or a case."""

from collections.abc import Callable
from functools import wraps
from typing import TypeVar
from weakref import WeakKeyDictionary

Subject = TypeVar("Subject")
Result = TypeVar("Result")


def while_it_lives(function: Callable[[Subject], Result]) -> Callable[[Subject], Result]:
    """Like `functools.cache`, but a result is freed with its argument. The result must not refer to the argument."""
    results: WeakKeyDictionary[Subject, Result] = WeakKeyDictionary()

    @wraps(function)
    def remembering(subject: Subject) -> Result:
        if subject not in results:
            results[subject] = function(subject)
        return results[subject]

    return remembering
