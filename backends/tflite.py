"""The targets that run TFLite models."""

import importlib.util
import pickle
from collections.abc import Mapping

from nnconform.backends import op_support
from nnconform.backends.litert.adapter import uses_xnnpack
from nnconform.backends.target import WORKERS, Kind, Launch, Options, Say, Unavailable, Unsupported, python_worker
from nnconform.graph.formats.tensorflow.writer import check_traceable
from nnconform.graph.formats.tflite.writer import Inexpressible, to_tflite
from nnconform.graph.model import Graph
from nnconform.graph.ops.slack import Slack

_XNNPACK_SLACK = (Slack("Log", "XNNPACK's own tests allow it (test/unary-ops.h)", absolute=2 * 2.0**-23),)


def encode(graph: Graph) -> bytes:
    try:
        return to_tflite(graph)
    except Inexpressible as error:
        raise Unsupported(str(error)) from error


def _pickled(graph: Graph) -> bytes:
    try:
        check_traceable(graph)
    except Inexpressible as error:
        raise Unsupported(str(error)) from error
    return pickle.dumps(graph)


def _litert(options: Options, say: Say) -> Launch:
    command = python_worker(WORKERS.parent / "litert/adapter.py", options)
    if uses_xnnpack(options):
        return Launch(command, encode, slack=_XNNPACK_SLACK, has=op_support.XNNPACK)
    return Launch(command, encode, has=op_support.TFLITE)


def _converter(options: Options, say: Say) -> Launch:
    return Launch(python_worker(WORKERS.parent / "converter/adapter.py", options), _pickled, has=op_support.CONVERTER)


def _onert(options: Options, say: Say) -> Launch:
    if "python" not in options and importlib.util.find_spec("onert") is None:
        raise Unavailable("onert is not installed; it comes with nnconform's `onert` extra: `pip install '.[onert]'`")
    return Launch(python_worker(WORKERS.parent / "onert/adapter.py", options), encode, has=op_support.ONERT)


KINDS: Mapping[str, Kind] = {
    "litert": Kind("LiteRT with XNNPACK", _litert, {"xnnpack": ("on", "off"), "delegate": None, "python": None}),
    "tflite-converter": Kind("TensorFlow's converter, then LiteRT", _converter, slow=True),
    "onert": Kind("Samsung ONE", _onert, {"backend": None, "python": None}),
}
