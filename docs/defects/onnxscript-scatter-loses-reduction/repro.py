# Found by nnconform. Exits 1 while the defect shows, 0 once it is fixed, and 125 if it cannot tell.
#
# ScatterND with reduction=add and a constant input gives wrong values
# on onnxscript 0.7.2
# To get that release: pip install onnxscript==0.7.2 onnxruntime

import faulthandler
import multiprocessing
import os
import sys

FIXED, SHOWS, CANNOT_RUN = 0, 1, 125  # As `git bisect run` expects.

try:
    import numpy as np
except ImportError as error:
    print(error)
    sys.exit(CANNOT_RUN)


def model():
    return make_model(
        inputs={"x0": ("float32", [1, 1]), "x1": ("float32", [1, 1])},
        constants={"c0": np.array([[0]], "int64")},
        nodes=[make_node("ScatterND", ["x0", "c0", "x1"], ["y0"], reduction="add")],
        outputs={"y0": ("float32", [1, 1])},
        opsets={"": 17}, ir_version=8,
    )


INPUTS = {"x0": np.array([[1]], "float32"), "x1": np.array([[1]], "float32")}
EXPECTED = {"y0": dict(dtype="float32", values=[[2]], tolerance=0)}


def run(tools, model):
    optimize, onnx, ort = tools
    optimized = optimize(model)
    print(onnx.printer.to_text(onnx.load_from_string(optimized).graph))
    onnx.checker.check_model(optimized, full_check=True)
    settings = ort.SessionOptions()
    settings.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = ort.InferenceSession(optimized, settings, providers=["CPUExecutionProvider"])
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
    import onnx  # pip install onnx onnxruntime
    import onnxruntime
    import onnxscript.optimizer

    return lambda model: onnxscript.optimizer.optimize(onnx.load_from_string(model)).SerializeToString(), onnx, onnxruntime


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
    status = multiprocessing.RawValue("i", CANNOT_RUN)
    child = multiprocessing.Process(target=attempt, args=(status,))
    child.start()
    child.join()
    print({FIXED: "It passes.", SHOWS: "The defect shows.", CANNOT_RUN: "It could not run."}[status.value])
    sys.exit(status.value)
