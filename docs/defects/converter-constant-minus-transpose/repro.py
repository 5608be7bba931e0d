# Found by nnconform. Exits 1 while the defect shows, 0 once it is fixed, and 125 if it cannot tell.
#
# Transpose + Sub on float32 or integers with a constant input gives wrong values
# on tflite-converter 2.22.0
#
#   x0: float32[1,1] = [1]
#   c0: constant float32[1,1] = [2]
#   y0 = Transpose(x0, perm=[1,0])
#   y1 = Sub(c0, y0)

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
    import tensorflow as tf

    def function(x0):
        t0 = tf.constant(np.array([[2]], "float32"))
        t1 = tf.raw_ops.Transpose(x=x0, perm=np.array([1, 0], "int32"))
        t2 = tf.raw_ops.Sub(x=t0, y=t1)
        return [t2]

    signature = [([1, 1], 'float32')]
    specs = [tf.TensorSpec(shape, dtype, f"input{index}") for index, (shape, dtype) in enumerate(signature)]
    return tf.function(function, input_signature=specs, autograph=False)


INPUTS = {"x0": np.array([[1]], "float32")}
EXPECTED = {"y1": dict(dtype="float32", values=[[1]], tolerance=0)}


def run(runtime, model):
    tf, Interpreter, kernels = runtime
    converter = tf.lite.TFLiteConverter.from_concrete_functions([model.get_concrete_function()])
    converter.canonicalizing_inf_as_min_max_float = False  # By default it replaces infinite constants on purpose.
    interpreter = Interpreter(model_content=converter.convert(), num_threads=1, experimental_op_resolver_type=kernels)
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
    os.environ.update(TF_ENABLE_ONEDNN_OPTS="0", TF_CPP_MIN_LOG_LEVEL="3")
    import tensorflow as tf

    print("TensorFlow", tf.__version__)
    try:
        from ai_edge_litert.interpreter import Interpreter, OpResolverType
    except ImportError:
        Interpreter, OpResolverType = tf.lite.Interpreter, tf.lite.experimental.OpResolverType
    return tf, Interpreter, OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES


def attempt(status):
    """This runs in a child, so that a crash or a hang only leaves the status as it was last set."""
    sys.stdout.reconfigure(line_buffering=True)
    runtime, built = start(), model()
    status.value = SHOWS
    faulthandler.dump_traceback_later(720, exit=True)  # After so many seconds, it hangs.
    try:
        outputs = run(runtime, built)
    except Exception as error:
        print("Refused:", repr(error))
        status.value = CANNOT_RUN  # That is neither the defect nor a right result.
    else:
        status.value = FIXED if matches(outputs, EXPECTED) else SHOWS
    os._exit(0)


if __name__ == "__main__":
    status = multiprocessing.RawValue("i", CANNOT_RUN)
    child = multiprocessing.Process(target=attempt, args=(status,))
    child.start()
    child.join()
    print({FIXED: "It passes.", SHOWS: "The defect shows.", CANNOT_RUN: "It could not run."}[status.value])
    sys.exit(status.value)
