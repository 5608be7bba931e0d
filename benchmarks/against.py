"""Run a target `--against` itself on fresh seeds. The script fails on any regression, fix or failed check."""

import argparse
import random
import sys
from pathlib import Path

from harness.runs import fuzz


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--target", default="ort")
    parser.add_argument("--cases", type=int, default=1000)
    parser.add_argument("--seeds", type=int, nargs="+", default=random.sample(range(10**6), 10))
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--out", type=Path, help="keep the runs here")
    options, alarms = parser.parse_args(), 0
    for seed in options.seeds:
        targets = ("--target", options.target, "--against", options.target)
        length = ("--cases", options.cases, "--seed", seed, "--jobs", options.jobs)
        summary = fuzz(*targets, *length, out=options.out and options.out / str(seed))
        wrong = [f"new: {finding['title']}" for finding in summary["findings"] if not finding["known"]]
        wrong += [f"fixed: {fix['title']}" for fix in summary["fixed"]]
        wrong += [remark["text"] for remark in summary["remarks"] if remark["fails"]]
        known = sum(finding["known"] for finding in summary["findings"])
        print(f"seed {seed}: {known} known, {len(wrong)} false alarms", *wrong, sep="\n  ", flush=True)
        alarms += len(wrong)
    return alarms > 0


if __name__ == "__main__":
    sys.exit(main())
