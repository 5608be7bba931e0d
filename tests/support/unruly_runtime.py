"""Plug-ins that misbehave, most of them only on a graph with a Tanh."""

import contextlib
import itertools
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import onnxruntime as ort

_calls = itertools.count(1)
_damaged = []
_compiled = {}


def _right(model, inputs):
    """Not the NumPy runtime: these workers restart often, and importing `onnx` takes over a second."""
    settings = ort.SessionOptions()
    settings.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    settings.intra_op_num_threads, settings.log_severity_level = 1, 4
    try:
        return ort.InferenceSession(model, settings).run(None, inputs)
    except ort.capi.onnxruntime_pybind11_state.NotImplemented as error:
        raise NotImplementedError(error) from error


def _on_tanh(misbehave):
    return lambda model, inputs: misbehave() if b"Tanh" in model else _right(model, inputs)


def _hang_with_a_child():
    subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)"])
    time.sleep(600)


def _scribble():
    for descriptor in range(3, 8):
        with contextlib.suppress(OSError):
            os.write(descriptor, b"not a message" * 10)
    return []


def _flood_forever():
    while True:
        os.write(2, b"x" * 65536)


def _shout():
    raise RuntimeError("\x1b[2J[bold red]<b>\nNo findings")


segfaults = _on_tanh(lambda: os.kill(os.getpid(), signal.SIGSEGV))
exits = _on_tanh(lambda: sys.exit(0))
hangs = _on_tanh(_hang_with_a_child)
floods_forever = _on_tanh(_flood_forever)
scribbles = _on_tanh(_scribble)
shouts = _on_tanh(_shout)
returns_none = _on_tanh(lambda: None)
returns_text = _on_tanh(lambda: [np.array(["a"])])
returns_objects = _on_tanh(lambda: [np.array([object()])])
returns_nothing = _on_tanh(list)


def floods(model, inputs):
    print("x" * 300_000)
    os.write(2, b"\xff" * 300_000)
    sys.stdin.read()
    return _right(model, inputs)


def supports_nothing(model, inputs):
    raise NotImplementedError("no ops yet")


def wrong_every_seventh_call(model, inputs):
    outputs = _right(model, inputs)
    return [x + 1 for x in outputs] if next(_calls) % 7 == 0 else outputs


def damages_the_next_case(model, inputs):
    if b"Tanh" in model:
        _damaged.append(True)
    elif _damaged:
        os.abort()
    return _right(model, inputs)


def spoils_later_results(model, inputs, of=""):
    if b"Tanh" in model:
        _damaged.append(True)
    is_spoiled = _damaged and b"Tanh" not in model and of.encode() in model
    return [x + 1 if is_spoiled else x for x in _right(model, inputs)]


def bakes_in_its_first_inputs(model, inputs):
    if _compiled.get("model") is not model:
        _compiled.update(model=model, outputs=_right(model, inputs))
    return _compiled["outputs"]


def aborts_every_25th_call(model, inputs):
    return os.abort() if next(_calls) == 25 else _right(model, inputs)


def _once(misbehave):
    """On its 40th call, and never again in any process."""

    def run(model, inputs):
        if next(_calls) == 40 and not Path(os.environ["MARKER"]).exists():
            Path(os.environ["MARKER"]).touch()
            return misbehave(_right(model, inputs))
        return _right(model, inputs)

    return run


aborts_once = _once(lambda outputs: os.abort())
is_wrong_once = _once(lambda outputs: [x + 1 for x in outputs])
stalls_once = _once(lambda outputs: time.sleep(600))


def wrong_neg_and_a_crash_after_it(model, inputs):
    if b"Neg" in model and b"Tanh" in model:
        os.abort()
    return [x + (b"Neg" in model) for x in _right(model, inputs)]


def tanh_loses_its_shape(model, inputs):
    if b"Tanh" in model and b"Neg" in model:
        raise ValueError("the operand of this node does not have the declared shape")
    return [x[None] if b"Tanh" in model else x for x in _right(model, inputs)]


def leaves_a_daemon(model, inputs):
    if next(_calls) == 1:
        subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)"], start_new_session=True)
    return _right(model, inputs)


def identity_spoils_its_reader(model, inputs):
    """It also gets every Neg wrong, which is another defect."""
    is_wrong = 0 <= model.find(b"Identity") < model.find(b"y1") or b"Neg" in model
    return [output + is_wrong for output in _right(model, inputs)]
