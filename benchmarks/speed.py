"""Every figure of speed and detection in docs/benchmarks.md, one script after another. It takes several hours.

It needs NNSmith's environment, which peer.py describes.
"""

import argparse
import shlex
import subprocess
import sys
from pathlib import Path

PARTS = {
    "throughput": "throughput.py --nnsmith {nnsmith}",
    "stages": "stages.py",
    "waste": "waste.py",
    "latency": "latency.py",
    "scaling": "scaling.py",
    "detection": "known_defects.py",
    "peer": "peer.py {nnsmith}",
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("nnsmith", help="NNSmith's interpreter")
    parser.add_argument("--only", choices=PARTS, action="append")
    options = parser.parse_args()
    failed = False
    for part in options.only or PARTS:
        script, *arguments = (word.format(**vars(options)) for word in PARTS[part].split())
        print(f"\n$ {shlex.join([script, *arguments])}", flush=True)
        failed |= subprocess.run([sys.executable, Path(__file__).with_name(script), *arguments]).returncode != 0
    return failed


if __name__ == "__main__":
    sys.exit(main())
