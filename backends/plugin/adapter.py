"""The adapter of a user's `run(model, inputs)` function."""

from __future__ import annotations

import importlib
import importlib.machinery
import importlib.util
import sys
from difflib import get_close_matches
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any, Callable


def _import_file(path: Path) -> ModuleType:
    # The file's own name will not do if it is not an identifier, or if another module has it, as `numpy.py` would.
    name = path.stem if path.stem.isidentifier() and importlib.util.find_spec(path.stem) is None else "plugin"
    sys.path.insert(0, str(path.resolve().parent))  # As for a script, modules beside the file come first.
    loader = importlib.machinery.SourceFileLoader(name, str(path))
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = str(path.resolve())
    loader.exec_module(module)
    return module


def start(options: dict[str, str]) -> tuple[str, Callable[[bytes], Any]]:
    sys.path[0] = str(Path.cwd())  # This replaces the folder of serve.py.
    module = _import_file(Path(options["file"])) if "file" in options else importlib.import_module(options["module"])
    function = getattr(module, options["function"], None)
    if not callable(function):
        nearest = get_close_matches(
            options["function"], [name for name, value in vars(module).items() if callable(value)]
        )
        hint = f"; did you mean {nearest[0]!r}?" if nearest else ""
        raise LookupError(f"the plug-in has no function {options['function']!r}{hint}")

    def compile_model(model: bytes) -> Any:
        return partial(function, model)

    vars(compile_model).update(forks=getattr(module, "FORK_SAFE", False) is True)
    return str(getattr(module, "__version__", "")), compile_model
