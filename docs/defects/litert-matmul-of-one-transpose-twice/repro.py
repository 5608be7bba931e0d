# Found by nnconform. Exits 1 while the defect shows, 0 once it is fixed, and 125 if it cannot tell.
#
# Transpose + MatMul with a shared input gives wrong values
# on litert 2.4.1

import faulthandler
import multiprocessing
import os
import struct
import sys

FIXED, SHOWS, CANNOT_RUN = 0, 1, 125  # As `git bisect run` expects.

try:
    import numpy as np
except ImportError as error:
    print(error)
    sys.exit(CANNOT_RUN)


def model():
    return make_model(
        tensors={
            "x0": tensor("float32", [2, 2]),
            "y0/1": tensor("int32", [2], values=[0, 1]),
            "y0": tensor("float32", [2, 2]),
            "y1": tensor("float32", [2, 2]),
        },
        operators=[
            operator("TRANSPOSE", ["x0", "y0/1"], ["y0"]),
            operator("BATCH_MATMUL", ["y0", "y0"], ["y1"]),
        ],
        inputs=["x0"],
        outputs=["y1"],
    )


INPUTS = {"x0": np.array([[1, 2], [3, 4]], "float32")}
EXPECTED = {"y1": dict(dtype="float32", values=[[7, 10], [15, 22]], tolerance=0)}


def run(litert, model):
    interpreter = litert.Interpreter(
        model_content=model,
        num_threads=1,
        experimental_op_resolver_type=litert.OpResolverType.AUTO,  # With XNNPACK.
    )
    feeds = list(zip(interpreter.get_input_details(), sorted(INPUTS)))  # They are in the order of their names.
    interpreter.allocate_tensors()
    for details, name in feeds:
        interpreter.set_tensor(details["index"], INPUTS[name])
    interpreter.invoke()
    return [interpreter.get_tensor(output["index"]) for output in interpreter.get_output_details()]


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
    from ai_edge_litert import interpreter as litert

    return litert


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
        status.value = CANNOT_RUN  # That is neither the defect nor a right result.
    else:
        status.value = FIXED if matches(outputs, EXPECTED) else SHOWS
    os._exit(0)


# This writes the model without any library. A tuple is a table of schema.fbs, with its fields in order.
# Each operator has its code, its version, the type of its options, and their names.
OPERATORS = {
    "TRANSPOSE": (39, 1, 26, ""),
    "BATCH_MATMUL": (126, 1, 101, "adjX adjY asymmetricQuantizeInputs"),
}


def tensor(dtype, shape, signature=None, scales=None, zero_points=None, axis=0, values=None):
    types = "float32 float16 int32 uint8 int64 - bool int16 - int8 float64 - uint64 - - uint32 uint16".split()
    quantization = None if scales is None else (None, None, np.float32(scales), np.int64(zero_points), None, None, axis)
    data = None if values is None else np.array(values, dtype).tobytes()
    return np.int32(shape), types.index(dtype), quantization, signature and np.int32(signature), data


def operator(op, inputs, outputs, **options):
    kind, names = OPERATORS[op][2:]
    return list(OPERATORS).index(op), inputs, outputs, kind, tuple(map(options.get, names.split())) if kind else None


def make_model(tensors, operators, inputs, outputs):
    def indices(names):
        return np.int32([list(tensors).index(name) if name else -1 for name in names])

    buffers, tables = [()], []
    for name, (shape, type_, quantization, signature, data) in tensors.items():
        buffer = 0 if data is None else len(buffers)
        buffers += [(data,)] if buffer else []
        tables.append((shape, type_, buffer, name, quantization, None, None, signature, True))
    steps = [(code, indices(reads), indices(writes), *options) for code, reads, writes, *options in operators]
    codes = [(min(code, 127), None, version, code) for code, version, _, _ in OPERATORS.values()]
    root = (3, codes, [(tables, indices(inputs), indices(outputs), steps, "main")], "nnconform", buffers)
    out = bytearray(b"\0\0\0\0TFL3")
    struct.pack_into("<i", out, 0, flatbuffer(out, root))
    return bytes(out)


def flatbuffer(out, value):
    """Append a table or a vector, and return its position. Every field gets four bytes."""
    value, vtable = value.encode() if type(value) is str else value, b""
    if type(value) is tuple:
        places = [0 if field is None else 4 * at for at, field in enumerate(value, 1)]
        vtable = np.uint16([4 + 2 * len(value), 4 + 4 * len(value), *places]).tobytes()
    out += bytes(-(len(out) + len(vtable) + 4) % 16) + vtable + struct.pack("<i", len(vtable or value))
    start, has_fields = len(out) - 4, type(value) in (tuple, list)
    out += bytes(4 * len(value)) if has_fields else bytes(memoryview(value)) + b"\0"
    for at, field in enumerate(value if has_fields else (), 1):
        if field is not None:
            number = field if isinstance(field, (int, float)) else flatbuffer(out, field) - start - 4 * at
            struct.pack_into("<f" if type(number) is float else "<i", out, start + 4 * at, number)
    return start


if __name__ == "__main__":
    status = multiprocessing.RawValue("i", CANNOT_RUN)
    child = multiprocessing.Process(target=attempt, args=(status,))
    child.start()
    child.join()
    print({FIXED: "It passes.", SHOWS: "The defect shows.", CANNOT_RUN: "It could not run."}[status.value])
    sys.exit(status.value)
