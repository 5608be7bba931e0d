"""NNSmith's fuzzing loop, which peer.py runs in NNSmith's own interpreter. Prints a line of JSON for each case."""

import json
import os
import random
import sys
import time
from functools import partial
from pathlib import Path


def cpu_time() -> float:
    return time.process_time() + sum(os.times()[2:4])


def mended_loop(folder: str, seed: str, isolated: bool, most_elements: int):
    import onnx
    import onnxruntime
    import torch
    import torch._dynamo  # This takes seconds, which must count as start-up and not towards a case.

    # Without these two patches, no op works with today's packages. NNSmith caches which ops work, so it also gets
    # a cache of its own.
    torch.onnx.export = partial(torch.onnx.export, dynamo=False)
    onnx._serialize = lambda model: model.SerializeToString()
    os.environ["XDG_CACHE_HOME"] = str(Path(sys.prefix, "nnsmith-cache", onnxruntime.__version__))

    import nnsmith
    from nnsmith.cli.fuzz import FuzzingLoop
    from omegaconf import OmegaConf

    ours = {
        "model": {"type": "onnx"},
        "backend": {"type": "onnxruntime"},
        "mgen": {"max_nodes": 5, "max_elem_per_tensor": most_elements},
        "fuzz": {"root": folder, "seed": int(seed), "crash_safe": isolated},
    }
    return FuzzingLoop(OmegaConf.merge(OmegaConf.load(Path(nnsmith.__file__).parent / "config/main.yaml"), ours))


def main(folder: str, seed: str, cpu_seconds: str, isolated: str, most_elements: str) -> None:
    results = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    loop, seeds = mended_loop(folder, seed, isolated == "True", int(most_elements)), random.Random(seed)
    start = last = cpu_time()
    while cpu_time() - start < float(cpu_seconds):
        try:
            case = loop.make_testcase(seeds.getrandbits(32))
        except Exception:  # NNSmith's own loop skips such a case too.
            continue
        if not loop.validate_and_report(case):
            (report,) = Path(folder).glob(f"bug-*-{loop.status.n_bugs - 1}")
            ops = (node.op_type for node in case.model.native_model.graph.node if node.op_type != "Constant")
            (report / "ops.txt").write_text(" ".join(ops))
        earlier, last = last, cpu_time()
        elements = sum(array.size for array in (*case.oracle.input.values(), *case.oracle.output.values()))
        facts = {"version": loop.factory.version, "cpu_seconds": last - earlier, "elements": elements}
        print(json.dumps(facts), file=results)


if __name__ == "__main__":
    main(*sys.argv[1:])
