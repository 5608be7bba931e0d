# Found by nnconform. Exits 1 while the defect shows, 0 once it is fixed, and 125 if it cannot tell.
#
# AveragePool on float16 with a later opset is refused
# on ort-neon 1.32.0
# To get that release: pip install onnxruntime==1.32.0 numpy

import faulthandler
import multiprocessing
import os
import shlex
import sys

FIXED, SHOWS, CANNOT_RUN = 0, 1, 125  # As `git bisect run` expects.

try:
    import numpy as np
except ImportError as error:
    print(error)
    sys.exit(CANNOT_RUN)


def model():
    return make_model(
        inputs={"x0": ("float16", [1, 1, 1, 1])},
        nodes=[
            make_node("Transpose", ["x0"], ["y0/0"], perm=[0, 3, 1, 2]),
            make_node(
                "AveragePool",
                ["y0/0"],
                ["y0/1"],
                kernel_shape=[1, 1],
                strides=[1, 1],
                pads=[0, 0, 0, 0],
            ),
            make_node("Transpose", ["y0/1"], ["y0"], perm=[0, 2, 3, 1]),
        ],
        outputs={"y0": ("float16", [1, 1, 1, 1])},
        opsets={"": 19}, ir_version=9,
    )


INPUTS = {"x0": np.array([[[[1]]]], "float16")}
EXPECTED = {"y0": dict(dtype="float16", values=[[[[1]]]], tolerance=0.0035416487711709575)}


def run(ort, model):
    settings = ort.SessionOptions()
    settings.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_ALL
    settings.intra_op_num_threads = 1
    session = ort.InferenceSession(model, settings, providers=["CPUExecutionProvider"])
    return session.run(None, INPUTS)


def matches(outputs, expected):
    for actual, (name, right) in zip(outputs, expected.items()):
        values, tolerance = np.array(right["values"]), right["tolerance"]
        print(f"{name}: expected {right['dtype']}{list(values.shape)} {values.ravel()}")
        print(f"{name}: actual   {actual.dtype}{list(actual.shape)} {actual.ravel()}")
        if actual.dtype != right["dtype"] or actual.shape != values.shape:
            return False
        for index in np.flatnonzero(~(abs(actual.astype(np.longdouble) - values) <= tolerance)):
            print(f"{name}: element {index} is {actual.flat[index]}, expected {values.flat[index]}")
            return False
    return len(outputs) == len(expected)


def start():
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime as ort

    print("ONNX Runtime", ort.__version__)
    return ort


def attempt(status):
    """This runs in a child, so that a crash or a hang only leaves the status as it was last set."""
    sys.stdout.reconfigure(line_buffering=True)
    runtime, built = start(), model()
    status.value = SHOWS
    faulthandler.dump_traceback_later(60, exit=True)  # After so many seconds, it hangs.
    try:
        outputs = run(runtime, built)
    except Exception as error:
        print("Refused:", repr(error))
        status.value = CANNOT_RUN if isinstance(error, NotImplementedError) else SHOWS
    else:
        status.value = FIXED if matches(outputs, EXPECTED) else SHOWS
    os._exit(0)


# These three stand in for `onnx.helper`, which may not be installed. The numbers are those of onnx.proto.
def make_node(op, inputs, outputs, /, domain=None, **attributes):
    kind = lambda x: kind((x or [0])[0]) + 5 if type(x) is list else {float: 1, int: 2, str: 3}[type(x)]
    listed = [{1: name, kind(x) + 1: x, 20: kind(x)} for name, x in attributes.items()]
    return {1: inputs, 2: outputs, 3: outputs[0], 4: op, 5: listed, 7: domain}


def make_model(inputs, nodes, outputs, opsets, ir_version, constants={}):
    types = "- float32 uint8 int8 uint16 int16 int32 int64 - bool float16 float64 uint32 uint64".split()
    stored = [{1: list(x.shape), 2: types.index(x.dtype.name), 8: name, 9: x.tobytes()} for name, x in constants.items()]
    graph = {1: nodes, 2: "case", 5: stored, 11: [], 12: []}
    for name, (dtype, shape) in {**inputs, **outputs}.items():
        sizes = [{2 if type(size) is str else 1: size} for size in shape]
        graph[11 if name in inputs else 12].append({1: name, 2: {1: {1: types.index(dtype), 2: {1: sizes}}}})
    return protobuf({1: ir_version, 2: "nnconform", 7: graph, 8: [{1: key, 2: n} for key, n in opsets.items()]})


def protobuf(fields):
    varint = lambda n: bytes([n]) if n < 128 else bytes([n & 127 | 128]) + varint(n >> 7)
    out = b""
    for field, values in fields.items():
        for value in values if type(values) is list else [values]:
            if type(value) is int:
                out += varint(field << 3) + varint(value % 2**64)
            elif type(value) is float:
                out += varint(field << 3 | 5) + np.float32(value).tobytes()
            elif value is not None:
                data = protobuf(value) if type(value) is dict else value.encode() if type(value) is str else value
                out += varint(field << 3 | 2) + varint(len(data)) + data
    return out


if __name__ == "__main__":
    if os.uname().machine not in ("aarch64", "arm64"):
        # Any arm64 Python with the runtime serves: qemu-aarch64 -cpu cortex-a76 -L SYSROOT PYTHON repro.py
        try:
            from nnconform.backends.registry import parse

            target = parse("ort-neon")
            python = shlex.split(target.kind.set_up(target.options, print).facts["python"])
            python[python.index("-cpu") + 1] = "cortex-a76"
            os.execvp(python[0], [*python, __file__])
        except Exception as error:
            print("Run this on arm64, or with nnconform installed:", error)
            sys.exit(CANNOT_RUN)
    status = multiprocessing.RawValue("i", CANNOT_RUN)
    child = multiprocessing.Process(target=attempt, args=(status,))
    child.start()
    child.join()
    print({FIXED: "It passes.", SHOWS: "The defect shows.", CANNOT_RUN: "It could not run."}[status.value])
    sys.exit(status.value)
