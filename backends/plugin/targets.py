"""The targets `onnx:WHERE:FUNCTION` and `tflite:WHERE:FUNCTION`, in which WHERE is a file or a module."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from nnconform.backends import tflite
from nnconform.backends.culprit import cannot_tell
from nnconform.backends.runtime import Kind, Runtime
from nnconform.backends.target import Launch, Options, Say, python_worker
from nnconform.graph.errors import InputError
from nnconform.graph.formats.onnx.writer import to_onnx

_FORMS = {"onnx": Launch((), to_onnx), "tflite": Launch((), tflite.encode, has=tflite.TFLITE)}


def _locate(form: str, where: str) -> Options:
    source, _, function = where.rpartition(":")
    if not source or not function.isidentifier():
        typed = f"{form}:{where}"
        raise InputError(f"a plug-in is written {form}:FILE.py:FUNCTION or {form}:MODULE:FUNCTION, not {typed!r}")
    if not source.lower().endswith(".py"):
        return {"module": source, "function": function}
    if not Path(source).is_file():
        raise InputError(f"plug-in file {source!r} does not exist")
    return {"file": str(Path(source).absolute()), "function": function}


def _set_up(form: str, options: Options, say: Say) -> Launch:
    where = {key: options[key] for key in ("file", "module", "function") if key in options}
    return replace(_FORMS[form], command=python_worker("plugin", options), facts={**where, "folder": str(Path.cwd())})


RUNTIME = Runtime(
    {form: Kind("your own runtime", partial(_set_up, form), {"python": None}, form, locate=_locate) for form in _FORMS},
    templates=["plugin/repro.py.jinja"],
    blame=lambda trial: cannot_tell("a plug-in has nothing to switch off"),
)
