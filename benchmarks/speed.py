"""Every figure of speed and detection in docs/benchmarks.md, one script after another. It takes several hours.

It needs NNSmith's two environments, which peer.py describes.
"""

import argparse
import shlex
import subprocess
import sys
from pathlib import Path

PARTS = {
    "throughput": ["throughput.py --nnsmith {current}"],
    "stages": ["stages.py"],
    "latency": ["latency.py"],
    "scaling": ["scaling.py"],
    "detection": ["known_defects.py"],
    "peer": ["peer.py {current}", "peer.py {old}"],
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("current", help="NNSmith's interpreter with today's ONNX Runtime")
    parser.add_argument("old", help="NNSmith's interpreter with ONNX Runtime 1.18.1")
    parser.add_argument("--only", choices=PARTS, action="append")
    options = parser.parse_args()
    failed = False
    for command in (command for part in options.only or PARTS for command in PARTS[part]):
        script, *arguments = (word.format(**vars(options)) for word in command.split())
        print(f"\n$ {shlex.join([script, *arguments])}", flush=True)
        failed |= subprocess.run([sys.executable, Path(__file__).with_name(script), *arguments]).returncode != 0
    return failed


if __name__ == "__main__":
    sys.exit(main())
