"""What a timed run finds in a given CPU time, with steering and without it.

On the public optimizers it also gives the CPU-seconds to each of their known defects. The script fails if a steered run
misses one of those, or reports one twice.

With `--kernels N`, it asks instead which kernels some emulated targets enter together, and fails if they are under N.

    python benchmarks/steering.py --kernels 95 --target 'armnn-neon,cpu=all armnn-neon,cpu=all,fastmath=on' \\
        --size real --baseline baselines/armnn-23.08.toml

That command leaves out these 26 kernels. The reasons are from the source of Compute Library 24.11.

- The 8 with `bf16` in their name: Debian builds without `ARM_COMPUTE_ENABLE_BF16`, so no table lists them.
- The 7 quantized depthwise kernels `with_multiplier`: the generic kernel comes first, and estimates its cost at 0.
- `a64_hybrid_u8s8qa_mmla_4x16` and `a64_hybrid_u8s8qa_dot_4x16`: `gemm_q8_mixed.cpp` asks for their speed on `int8_t`,
  which they state only for `uint8_t`, so they always seem the slowest.
- `a64_sgemv_pretransposed`: no table lists it.
- `a64_sgemm_asimd_8x6`: it is recommended only on a Cortex-A35, which `CpuModel.cpp` takes for an A53.
- `a64_sgemm_asimd_8x12_a55`: it needs revision 0 of the Cortex-A55, and QEMU's is later.
- `a64_hybrid_u8s8s32_dot_6x16`: it needs i8mm, where the `mmla` kernel seems faster for all but the shortest sums.
- The 4 `s8q` and `u8q` pooling kernels: they need a result with another scale or zero point than the operand's.
- `a64_s8q_nhwc_3x3_s1_output2x2_dot_depthfirst_impl`: it needs qint8 weights with a zero point, which TFLite forbids.
"""

import argparse
import sys
from pathlib import Path

from harness.runs import COMMAND
from harness.watching import Summary, Usage, watch

UNSTEERED = """
from dataclasses import replace
from nnconform.commands import fuzz
steered = fuzz.fuzzing
fuzz.fuzzing = lambda *arguments: replace(steered(*arguments), corpus=None)
import nnconform.__main__
"""
DEFECTS = {
    "onnxscript": [
        ("wrong-value", "FuseSuccessiveReluClip", {"Clip", "Relu"}),
        ("wrong-shape", "FuseMaxMinToClip", {"Max", "Min"}),
    ],
    "onnxslim": [("wrong-shape", "shape_inference", {"a dynamic size"})],
    "onnxoptimizer": [
        ("wrong-value", "fuse_pad_into_pool", {"Pad", "MaxPool"}),
        ("wrong-value", "fuse_pad_into_pool", {"Pad", "AveragePool"}),
    ],
}
"""Each is a kind of finding, the pass that it must name, and ops or needs that it must have."""


def showing(summary: Summary, kind: str, name: str, ops: set[str]) -> int:
    named = (f for f in summary["findings"] if f["culprit"] and name in f["culprit"]["names"])
    return sum(
        finding["kind"] == kind and ops <= {*finding["ops"], *finding["patterns"][0]["needs"]} for finding in named
    )


def run(options: argparse.Namespace, flags: list[str], seed: int, manner: str) -> bool:
    """Print one run's figures, and return whether it found each known defect once."""
    defects, times = DEFECTS.get(options.target, []), {}

    def is_done(summary: Summary, usage: Usage) -> bool:
        for at in (at for at, defect in enumerate(defects) if showing(summary, *defect)):
            times.setdefault(at, f"{usage.cpu_seconds:.0f} s")
        return usage.cpu_seconds > options.cpu_seconds

    command = COMMAND if manner == "steered" else [sys.executable, "-c", UNSTEERED]
    arguments = ("--target", options.target, "--seed", seed, "--jobs", 1, *flags)
    summary = watch(is_done, *arguments, out=options.out and options.out / f"{manner}-{seed}", command=command)
    high, fired = (
        sum(f["severity"] == "high" for f in summary["findings"]),
        summary["targets"][options.target]["rewrites"],
    )
    counts = f"{len(summary['findings'])} findings ({high} high), {len(fired)} kinds of rewrite"
    if kernels := summary["targets"][options.target].get("kernels"):
        counts += f", {len(kernels.get('reached', ()))} kernels, {kernels['functions_reached']:,} functions"
    print(f"seed {seed}, {manner}: {summary['cases']:,} cases, {counts}", flush=True)
    for at, defect in enumerate(defects):
        print(
            f"  {defect[1]} {'+'.join(sorted(defect[2]))}: {times.get(at, 'MISSED')}, {showing(summary, *defect)} shown"
        )
    return all(showing(summary, *defect) == 1 for defect in defects)


def kernels_of(options: argparse.Namespace, flags: list[str]) -> int:
    """Give each target one run, with a seed of its own, and return how many kernels they reached together."""
    reached, missed = set(), set()
    for seed, target in enumerate(options.target.split(), options.seeds[0]):
        summary = watch(
            lambda _, usage: usage.cpu_seconds > options.cpu_seconds,
            *("--target", target, "--seed", seed, "--jobs", 1, *flags),
            out=options.out and options.out / str(seed),
        )
        kernels, new = summary["targets"][target]["kernels"], sum(not f["known"] for f in summary["findings"])
        reached.update(kernels["reached"])
        missed.update(kernels["not_reached"])
        counts = f"{len(kernels['reached'])} kernels, {kernels['functions_reached']:,} functions, {new} new findings"
        print(f"{target}: {summary['cases']:,} cases in {summary['cpu_seconds']:.0f} CPU-seconds, {counts}", flush=True)
    print(f"{len(reached)} of {len(reached | missed)} kernels were reached. Not reached:", *sorted(missed - reached))
    return len(reached)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--target", default="onnxoptimizer")
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    parser.add_argument("--cpu-seconds", type=float, default=300)
    parser.add_argument("--only", choices=("steered", "unsteered"))
    parser.add_argument("--kernels", type=int, help="with this, --target may name several, with spaces between")
    parser.add_argument("--out", type=Path, help="keep the runs here")
    options, flags = parser.parse_known_args()  # Any other flag goes to `fuzz`.
    if options.kernels:
        return kernels_of(options, flags) < options.kernels
    manners = [options.only] if options.only else ["steered", "unsteered"]
    runs = [(manner, run(options, flags, seed, manner)) for seed in options.seeds for manner in manners]
    return not all(found for manner, found in runs if manner == "steered")


if __name__ == "__main__":
    sys.exit(main())
