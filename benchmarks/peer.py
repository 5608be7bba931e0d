"""Give NNSmith and then nnconform the same CPU time on one ONNX Runtime, and list what each reports.

NNSmith needs an environment of its own, with Python 3.11:

    python -m venv nnsmith
    nnsmith/bin/pip install nnsmith==0.1.0 torch==2.13.0 z3-solver==4.12.6.0 onnx onnxruntime
    python benchmarks/peer.py nnsmith/bin/python

Both test the ONNX Runtime that is installed there. The first run takes half a minute longer.
"""

import argparse
import json
import os
import re
import signal
import subprocess
import sys
import tempfile
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from known_defects import DEFECTS, detection_times, print_times

KNOWN = [defect for defect in DEFECTS if defect.target == "ort"]
_LOOP = Path(__file__).parent / "harness/nnsmith_loop.py"
_QUIET = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "ORT_DISABLE_TELEMETRY": "1"}


@dataclass
class Result:
    version: str = ""
    """The version of ONNX Runtime."""
    seconds: list[float] = field(default_factory=list)
    """The CPU time of each case that was checked."""
    elements: list[int] = field(default_factory=list)
    """How many elements each case had in its inputs and outputs."""
    bugs: Counter[str] = field(default_factory=Counter)


def nnsmith(
    python: str,
    cpu_seconds: float,
    seed: int,
    out: Path | None = None,
    isolated: bool = False,
    most_elements: int = 2**16,
) -> Result:
    """Run NNSmith on five-node graphs. It is restarted after each crash, unless it runs `isolated`, which is slower."""
    result = Result()
    with tempfile.TemporaryDirectory() as scratch:
        while (left := cpu_seconds - sum(result.seconds)) > 0:
            folder = (out or Path(scratch)) / f"seed-{seed}"
            folder.parent.mkdir(parents=True, exist_ok=True)
            command = [python, _LOOP, folder, *map(str, (seed, left, isolated, most_elements))]
            done = subprocess.run(command, env=os.environ | _QUIET, stdin=subprocess.DEVNULL, capture_output=True)
            cases = [json.loads(line) for line in done.stdout.splitlines()]
            if not cases or done.returncode > 0:
                last_words = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
                sys.exit(f"NNSmith checked {len(cases)} cases, and then ended: {last_words}")
            result.version = cases[0]["version"]
            result.seconds += [case["cpu_seconds"] for case in cases]
            result.elements += [case["elements"] for case in cases]
            result.bugs.update(map(_described, folder.glob("bug-*")))
            if not done.returncode:
                break
            result.bugs[f"crash: {signal.Signals(-done.returncode).name}, in the runtime or in NNSmith"] += 1
            seed += 1000
    return result


def _described(report: Path) -> str:
    """One line for a report. NNSmith does not reduce its reports, so those with one message are counted together."""
    symptom = json.loads((report / "meta.json").read_text())["symptom"]
    if symptom == "inconsistency":
        return f"{symptom}: {(report / 'ops.txt').read_text()}"
    message = (report / "err.log").read_text().strip().rpartition("\n")[2].rpartition("[ONNXRuntimeError] : ")[2]
    return f"{symptom}: {re.sub(r'(?<![A-Za-z])[0-9]+', '#', message)[:300]}"


def compare(options: argparse.Namespace, seed: int, out: Path) -> dict[str, float]:
    """Print what both report, and return the CPU-seconds that nnconform took to each known defect."""
    result = nnsmith(options.python, options.cpu_seconds, seed, out / "nnsmith")
    print(f"NNSmith on {result.version}, seed {seed}: {len(result.seconds):,} cases, {result.bugs.total()} reports")
    for bug, count in result.bugs.most_common():
        print(f"{count:6}  {bug}", flush=True)
    ours = out / f"nnconform-{seed}"
    target = f"ort,python={options.python}"
    times = detection_times(target, KNOWN, seed, ours, options.cpu_seconds, to_the_end=True)
    for finding in json.loads((ours / "summary.json").read_text())["findings"]:
        print(f"{finding['hits']:6}  {finding['severity']:8}{finding['title']}", flush=True)
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("python", help="the interpreter of NNSmith's environment")
    parser.add_argument("--cpu-seconds", type=float, default=600)
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    parser.add_argument("--out", type=Path, help="keep the reports of both in this new folder")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        print_times(KNOWN, [compare(options, seed, options.out or Path(scratch)) for seed in options.seeds])


if __name__ == "__main__":
    main()
