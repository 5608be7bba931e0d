"""The command line, the pytest plug-in, the settings and the small public API. This folder is imported as `nnconform`.

The names in `__all__` and the command line are the public API. Every submodule is private and may change.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from nnconform.generators.strategies import invalid_cases, valid_cases
    from nnconform.graph.casefile import format_case, load_case
    from nnconform.graph.errors import InputError
    from nnconform.graph.formats.onnx.writer import to_onnx
    from nnconform.graph.model import Case

__all__ = ["Case", "InputError", "format_case", "invalid_cases", "load_case", "to_onnx", "valid_cases"]

# These are imported on first use, because `--help` and the workers import this package and must start quickly.
_HOMES = {
    "Case": "graph.model",
    "InputError": "graph.errors",
    "format_case": "graph.casefile",
    "invalid_cases": "generators.strategies",
    "load_case": "graph.casefile",
    "to_onnx": "graph.formats.onnx.writer",
    "valid_cases": "generators.strategies",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
