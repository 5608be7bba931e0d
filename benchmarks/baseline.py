"""Make a baseline from one seed, and run other seeds with it. The script fails if one of them is red."""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

from harness.runs import COMMAND, fuzz


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--target", default="armnn-ref")
    parser.add_argument("--cases", type=int, default=30_000, help="for the baseline")
    parser.add_argument("--other-cases", type=int, default=2_000)
    parser.add_argument("--other-seeds", type=int, nargs="+", default=[2, 3, 4, 5, 6])
    parser.add_argument("--ops", help="default: all")
    parser.add_argument("--out", type=Path, help="keep the baseline and the runs here")
    options = parser.parse_args()
    chosen = ("--target", options.target, *(("--ops", options.ops) if options.ops else ()))
    with tempfile.TemporaryDirectory() as scratch:
        out = options.out or Path(scratch)
        first = fuzz(*chosen, "--cases", options.cases, "--seed", 1, out=out / "1")
        print(f"seed 1: {first['cases']:,} cases, {len(first['findings'])} findings", flush=True)
        subprocess.run([*COMMAND, "accept", out / "1", "--baseline", out / "known.toml"], check=True)
        red = 0
        for seed in options.other_seeds:
            length = ("--cases", options.other_cases, "--seed", seed)
            summary = fuzz(*chosen, *length, "--baseline", out / "known.toml", out=out / str(seed))
            new = [finding["title"] for finding in summary["findings"] if not finding["known"]]
            known, fixed = len(summary["findings"]) - len(new), len(summary["fixed"])
            print(f"seed {seed}: {known} known, {fixed} fixed, {len(new)} new", *new, sep="\n  ", flush=True)
            red += bool(new)
    return red > 0


if __name__ == "__main__":
    sys.exit(main())
