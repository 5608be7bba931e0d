"""The `ort` target: its options, its support and its repro script."""

from nnconform.backends.op_support import BLOCKS, Support
from nnconform.backends.ort.adapter import LEVELS
from nnconform.backends.ort.culprit import SWITCHES
from nnconform.backends.runtime import Kind, Runtime
from nnconform.backends.target import Launch, Options, Say, python_worker
from nnconform.graph.formats.onnx.writer import to_onnx

ORT = Support(
    lacks={
        "float64": "Conv DepthwiseConv ConvTranspose AveragePool Elu HardSwish Gelu Erf",
        "int32": BLOCKS,
        "int64": BLOCKS,
        "bool": f"Where {BLOCKS}",
    }
)


def _set_up(options: Options, say: Say) -> Launch:
    return Launch(python_worker("ort", options), to_onnx, kin="ONNX Runtime", has=ORT)


_OPTIONS = {"level": tuple(LEVELS), "provider": None, "python": None}

RUNTIME = Runtime(
    {"ort": Kind("ONNX Runtime with all optimizations", _set_up, _OPTIONS, form="onnx", switches=SWITCHES)},
    templates=["ort/repro.py.jinja"],
    helpers={"LEVELS": LEVELS},
)
