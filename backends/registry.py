"""The table of targets, and the `NAME[,key=value]...` that users type."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from nnconform.backends import op_support, tflite
from nnconform.backends.armnn import targets as armnn
from nnconform.backends.builtin import targets as builtin
from nnconform.backends.ort.adapter import LEVELS
from nnconform.backends.target import WORKERS, Kind, Launch, Options, Say, python_worker
from nnconform.graph.errors import InputError, choose_name
from nnconform.graph.formats.onnx.writer import to_onnx


@dataclass(frozen=True)
class Spec:
    """A target as the user named it."""

    text: str
    name: str
    kind: Kind
    options: Options


_PLUGIN_FORMS = {"onnx": Launch((), to_onnx), "tflite": Launch((), tflite.encode, has=op_support.TFLITE)}


def _ort(options: Options, say: Say) -> Launch:
    return Launch(python_worker(WORKERS.parent / "ort/adapter.py", options), to_onnx, has=op_support.ORT)


def _plugin(form: str, where: Options, options: Options, say: Say) -> Launch:
    command = python_worker(WORKERS.parent / "plugin/adapter.py", {**where, **options})
    return replace(_PLUGIN_FORMS[form], command=command, facts={**where, "folder": str(Path.cwd())})


TARGETS: Mapping[str, Kind] = {
    **armnn.KINDS,
    **builtin.KINDS,
    "ort": Kind(
        "ONNX Runtime with all optimizations",
        _ort,
        {"level": tuple(LEVELS), "provider": None, "python": None},
    ),
    **tflite.KINDS,
}


def target_name(head: str) -> str:
    """A target's name as it is properly written. A plug-in's file need not exist."""
    form, colon, rest = head.partition(":")
    if colon:
        return f"{choose_name('plug-in format', form, _PLUGIN_FORMS)}:{rest.removeprefix('./')}"
    return choose_name("target", head, TARGETS)


def parse(text: str) -> Spec:
    head, *settings = text.split(",")
    name = target_name(head)
    kind = TARGETS.get(name) or _plugin_kind(name)
    options: dict[str, str] = {}
    for setting in settings:
        typed, _, value = setting.partition("=")
        key = choose_name(f"{name} option", typed, kind.options)
        if not value or key in options:
            raise InputError(f"option {key} of {name} needs exactly one value, as in {key}=VALUE")
        choices = kind.options[key]
        options[key] = value if choices is None else choose_name(key, value, choices)
    return Spec(text, name, kind, options)


def _plugin_kind(head: str) -> Kind:
    form, _, rest = head.partition(":")
    source, _, function = rest.rpartition(":")
    if not source or not function.isidentifier():
        raise InputError(f"a plug-in is written {form}:FILE.py:FUNCTION or {form}:MODULE:FUNCTION, not {head!r}")
    is_file = source.lower().endswith(".py")
    if is_file and not Path(source).is_file():
        raise InputError(f"plug-in file {source!r} does not exist")
    where = {"file": str(Path(source).absolute())} if is_file else {"module": source}
    return Kind("your own runtime", partial(_plugin, form, {**where, "function": function}), {"python": None})
