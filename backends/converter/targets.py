"""The `tflite-converter` target: its support, its switch and its repro script.

It gets no invalid graph that would become valid when TensorFlow traces it. Tracing drops a wrong declared shape, and
any node that no output needs.
"""

import pickle

from nnconform.backends.converter.repro_source import traced_source
from nnconform.backends.culprit import ON_ONE_THREAD, Culprit, Switch, with_rewrites
from nnconform.backends.litert.culprit import PLAIN
from nnconform.backends.op_support import PLAIN_FORMS, RESHAPES, Support
from nnconform.backends.runtime import Kind, Runtime
from nnconform.backends.target import Launch, Options, Say, Unsupported, python_worker
from nnconform.backends.tflite import SCATTERS, SPELLED_OUT, TFLITE
from nnconform.graph.formats.tensorflow.writer import check_traceable
from nnconform.graph.formats.tflite.writer import Inexpressible
from nnconform.graph.model import NARROW, QUANTIZED, Graph

# Quantized graphs are left out. The converter would see only float arithmetic between casts, which tests nothing new.
CONVERTER = Support(
    lacks={**TFLITE.lacks, "float32": "Erf Quantize", **{t: f"{TFLITE.lacks[t]} BiasAdd" for t in ("int32", "int64")}},
    only={
        "float16": f"{RESHAPES} Add Mul Max Where Softmax Tanh Neg Sin Cos Cast Transpose Concat Slice",
        "float64": f"{RESHAPES} Sign Cast",
        **dict.fromkeys(QUANTIZED + NARROW, ""),
    },
    never=f"{TFLITE.never} {SPELLED_OUT} {SCATTERS} Atan LRN",
    # The `litert` target tests the kernels. Most of the converter's rewrites are for float32 with constant operands.
    traits=PLAIN_FORMS | {"a motif": 0.9, "several motifs": 0.8, "only constants beside": 0.4, "any type": 0.2},
)

_UNCONVERTED = Switch(
    "on a model written node by node", "the converter, or a kernel that only its model uses", "optimizer",
    PLAIN, "litert", narrow=with_rewrites,
)  # fmt: skip


def _pickled(graph: Graph) -> bytes:
    try:
        check_traceable(graph)
    except Inexpressible as error:
        raise Unsupported(str(error)) from error
    return pickle.dumps(graph)


def _set_up(options: Options, say: Say) -> Launch:
    return Launch(python_worker("converter", options), _pickled, has=CONVERTER)


_KIND = Kind(
    "TensorFlow's converter, then LiteRT", _set_up, {"threads": None}, switches=[ON_ONE_THREAD, _UNCONVERTED], slow=True
)

RUNTIME = Runtime(
    {"tflite-converter": _KIND},
    templates=["converter/repro.py.jinja"],
    helpers={"traced_source": traced_source},
    blame=lambda trial: Culprit(f"in LiteRT, {trial.kernels()}", part="kernel"),
)
