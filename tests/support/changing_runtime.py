"""One plug-in whose defects change from release to release. `RELEASE` in the environment says which it is."""

import itertools
import os
from pathlib import Path

import numpy as np
from numpy_runtime import OPS, evaluate

FORK_SAFE = True
__version__ = os.environ.get("RELEASE", "right")
_calls = itertools.count(1)


def _sub_where(is_wrong):
    return {"Sub": lambda a, b: a - b + (a.dtype.kind == "f" and bool(is_wrong(a, b)))}


def _sub_refusing(is_refused, message, error=ValueError):
    def subtract(a, b):
        if is_refused(a, b):
            raise error(message)
        return a - b

    return {"Sub": subtract}


def _ranks_differ(a, b):
    return a.ndim != b.ndim


def _is_long(a, b):
    return max(np.broadcast_shapes(a.shape, b.shape), default=0) >= 16


RELEASES = {
    "right": {},
    "ranks": _sub_where(_ranks_differ),
    "long": _sub_where(_is_long),
    "ranks and long": _sub_where(lambda a, b: _ranks_differ(a, b) or _is_long(a, b)),
    "always": _sub_where(lambda a, b: True),
    "sometimes": _sub_where(lambda a, b: next(_calls) % 3 == 0),
    "mostly": _sub_where(lambda a, b: next(_calls) % 12),
    "sometimes, and long": _sub_where(lambda a, b: _is_long(a, b) or next(_calls) % 3 == 0),
    "ranks sometimes": _sub_where(lambda a, b: _ranks_differ(a, b) and next(_calls) % 3 == 0),
    "ranks abort": _sub_where(lambda a, b: _ranks_differ(a, b) and os.abort()),
    "refuses ranks": _sub_refusing(_ranks_differ, "the operands of this layer must have one rank"),
    "refuses ranks, reworded": _sub_refusing(_ranks_differ, "cannot line up two tensors whose dimensions differ"),
    "declines ranks": _sub_refusing(_ranks_differ, "no broadcasting", NotImplementedError),
    "refuses ranks and long": _sub_refusing(
        lambda a, b: _ranks_differ(a, b) or _is_long(a, b), "cannot build the model"
    ),
}
for name in ("sometimes", "ranks sometimes"):
    RELEASES[f"{name}, and Add too"] = {**RELEASES[name], "Add": lambda a, b: a + b + (next(_calls) % 3 == 0)}


def run(model, inputs):
    if __version__ == "declines all":
        raise NotImplementedError("no device")
    release = ("always" if b"Neg" in model else "right") if __version__ == "after Neg" else __version__
    return evaluate(model, inputs, {**OPS, **RELEASES[release]})


def _clip_where(is_wrong):
    return {"Clip": lambda x, low, high: np.clip(x, low, high) + (x.dtype.kind == "f" and bool(is_wrong(high)))}


RELEASES["negative maximum"] = _clip_where(lambda high: high < 0)
RELEASES["every maximum"] = _clip_where(lambda high: True)
_FIVE = {
    **RELEASES["ranks"],
    **RELEASES["negative maximum"],
    "Max": np.fmax,
    "Tanh": lambda x: os.abort() if x.ndim > 2 else np.tanh(x),
    "Neg": lambda x: -x if x.dtype.kind == "f" else x,
}
RELEASES["five"], RELEASES["five and long"] = _FIVE, {**_FIVE, **RELEASES["ranks and long"]}


def __getattr__(name):
    """A release can also be named as a function, with _ for each space, so that one run can hold two."""
    if (release := name.replace("_", " ")) not in RELEASES:
        raise AttributeError(name)
    return lambda model, inputs: evaluate(model, inputs, {**OPS, **RELEASES[release]})


def _aborts_once(call):
    """The calls are counted in a file, so that a new worker does not start again."""
    with Path(os.environ["ABORT_COUNTER"]).open("a") as file:
        file.write(".")
        if file.tell() == call:
            file.flush()
            os.abort()


def loses_nan_and_aborts_once(model, inputs):
    _aborts_once(int(os.environ["ABORT_CALL"]))
    return evaluate(model, inputs, {**OPS, **RELEASES["loses nan"]})


RELEASES["loses nan"] = {"Max": np.fmax}
RELEASES["loses a second nan"] = {"Max": lambda a, b: np.where(np.isnan(b), a, np.maximum(a, b))}
RELEASES["above 1000"] = {"Neg": lambda x: np.where(np.isfinite(x) & (np.abs(x) > 1000), x, -x)}
