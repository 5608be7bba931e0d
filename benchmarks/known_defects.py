"""Fuzz unaided, and give the CPU-seconds until each of some known, real defects is found.

A finding counts only if it has the defect's signs, and its own case passes with the defect's pass off or on the
release that has the fix. Where a defect has neither, its signs are the runtime's own words or what it needs. The time
includes start-up and the reduction of every other finding. The script fails if a defect is missed.
"""

import argparse
import math
import re
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

from harness.runs import COMMAND
from harness.watching import Summary, Usage, watch


class Defect(NamedTuple):
    name: str
    target: str
    kind: str
    signs: tuple[str, ...]
    """Each is a regular expression that one of a finding's ops, types or needs, or its message, must match."""
    culprit: str = ""
    fixed_in: str = ""


ORT_18, ORT_23 = "ort,version=1.18.1", "ort,version=1.23.2"
_PRODUCT, _CONV = "MatMul|Gemm|FullyConnected", "Conv|DepthwiseConv"
_QDQ = "QDQSelectorActionTransformer"

DEFECTS = [
    Defect("armnn-scalar-operand", "armnn-ref", "rejected-valid", ("Add", "a scalar")),
    Defect("armnn-comparison-ranks", "armnn-ref", "rejected-valid", ("Greater", "different ranks")),
    Defect("armnn-incompatible-shapes", "armnn-ref", "crash", ("Add", "shapes that cannot broadcast")),
    Defect("armnn-logical-ranks", "armnn-ref", "crash", ("And", "different ranks")),
    Defect("armnn-empty-against-one", "armnn-ref", "wrong-shape", ("Add", "an empty tensor")),
    Defect("armnn-unsorted-axes", "armnn-neon", "wrong-value", ("ReduceSum", "unsorted axes")),
    Defect(
        "armnn-quantized-sum", "armnn-neon", "wrong-value", ("ReduceSum", "qu?int8", "a zero point|different scales")
    ),
    Defect("ort-transposed-matrix-times-vector", "ort", "wrong-value", ("a rank-1 factor",), "MatmulTransposeFusion"),
    Defect("ort-float64-relu-clip", "ort", "rejected-valid", ("Relu", "Clip|Relu6", "float64"), "FuseReluClip"),
    Defect("old-ort-scale-loses-an-axis", ORT_18, "wrong-shape", (_PRODUCT,), "MatMulScaleFusion", "ort"),
    Defect("old-ort-identity-transpose", ORT_18, "wrong-value", ("Transpose", _PRODUCT), "GemmTransposeFusion", "ort"),
    Defect(
        "old-ort-empty-times-vector",
        ORT_18,
        "rejected-valid",
        ("MatMul", "an empty tensor", "a rank-1 factor"),
        "",
        "ort",
    ),
    Defect("converter-scalar-plus-constant", "tflite-converter", "rejected-valid", ("Add", _PRODUCT, "a constant")),
    Defect("converter-l2-normalization", "tflite-converter", "wrong-value", ("L2Normalization", "several axes")),
    # People have reported these in public.
    Defect("reported-pad-into-average-pool", ORT_23, "wrong-value", ("Pad", "AveragePool"), "Pad_Fusion", "ort"),
    Defect("reported-average-pool-end-pad", ORT_23, "wrong-value", ("AveragePool", "count_include_pad"), "", "ort"),
    Defect("reported-causal-attention", ORT_23, "wrong-value", ("Attention", "is_causal"), "", "ort"),
    Defect("reported-layer-norm-variance", ORT_23, "wrong-value", ("LayerNormalization", "float32"), "", "ort"),
    Defect("reported-conv-bias-scale", ORT_23, "wrong-value", (_CONV, "DequantizeLinear"), _QDQ, "ort"),
    Defect("reported-pool-window-in-pad", ORT_18, "wrong-shape", ("MaxPool", "ceil_mode"), "", "ort"),
    Defect(
        "reported-int32-dequantize",
        "ort",
        "rejected-valid",
        (r".*int32.*\(QuantizeLinear\).*",),
        "QDQPropagationTransformer",
    ),
    Defect("reported-per-channel-result", "ort", "rejected-valid", (_CONV, "a scale for each index"), _QDQ),
    Defect("reported-dilated-same-conv", "ort", "rejected-valid", (".*Dilation not supported for AutoPadType.*",)),
    Defect("reported-tiny-result-scale", "litert", "crash", ("Add", "qu?int8", "SIGABRT.*")),
]


def shows(finding: dict[str, Any], defect: Defect, run: Path) -> bool:
    pattern, culprits = finding["patterns"][0], (finding["culprit"] or {}).get("names", ())
    words = [op for ops in pattern["ops"] for op in ops] + pattern["needs"] + (pattern["dtypes"] or finding["dtypes"])
    has_signs = all(
        any(re.fullmatch(sign, w, re.DOTALL) for w in (*words, finding["message"])) for sign in defect.signs
    )
    if not (has_signs and finding["kind"] == defect.kind and defect.culprit in ("", *culprits)):
        return False
    return not defect.fixed_in or passes_on(defect.fixed_in, run / finding["case"])


def passes_on(target: str, case: Path) -> bool:
    with tempfile.TemporaryDirectory() as out:
        replay = [*COMMAND, "replay", case, "--target", target, "--out", out]
        return subprocess.run(replay, capture_output=True).returncode == 0


def detection_times(
    target: str,
    defects: list[Defect],
    seed: int,
    out: Path,
    cpu_seconds: float,
    size: str = "mixed",
    to_the_end: bool = False,
) -> dict[str, float]:
    found: dict[str, float] = {}
    seen: set[str] = set()

    def is_done(summary: Summary, usage: Usage) -> bool:
        for finding in (finding for finding in summary["findings"] if finding["id"] not in seen):
            seen.add(finding["id"])
            shown = (defect for defect in defects if defect.name not in found and shows(finding, defect, out))
            found.update({defect.name: usage.cpu_seconds for defect in shown})
        return usage.cpu_seconds > cpu_seconds or (len(found) == len(defects) and not to_the_end)

    summary = watch(is_done, "--target", target, "--seed", seed, "--jobs", 1, "--size", size, out=out)
    counts = f"{summary['cases']:,} cases, {len(summary['findings'])} findings"
    print(f"{target}, seed {seed}: {counts}, {summary['cpu_seconds']:.0f} CPU-seconds", flush=True)
    return found


def print_times(defects: list[Defect], by_seed: list[dict[str, float]]) -> None:
    for defect in defects:
        times = [found.get(defect.name, math.inf) for found in by_seed]
        each = ", ".join("MISSED" if time == math.inf else f"{time:.0f}" for time in times)
        print(f"  {defect.name:38}median {statistics.median(times):4.0f}   ({each})", flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--target", action="append", help="only the defects of this target")
    parser.add_argument("--defect", action="append", help="a name, or the start of several")
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    parser.add_argument("--cpu-seconds", type=float, default=1200, help="give up on a seed after so many")
    parser.add_argument("--size", default="mixed")
    parser.add_argument("--out", type=Path, help="keep the runs in this folder")
    options = parser.parse_args()
    chosen = [defect for defect in DEFECTS if defect.name.startswith(tuple(options.defect or [""]))]
    is_any_missed = False
    with tempfile.TemporaryDirectory() as scratch:
        for target in options.target or dict.fromkeys(defect.target for defect in chosen):
            defects, out = [defect for defect in chosen if defect.target == target], options.out or Path(scratch)
            if not defects:
                parser.error(f"no such defect is known in {target}")
            by_seed = [
                detection_times(target, defects, seed, out / f"{target}-{seed}", options.cpu_seconds, options.size)
                for seed in options.seeds
            ]
            print_times(defects, by_seed)
            is_any_missed |= any(len(found) < len(defects) for found in by_seed)
    return is_any_missed


if __name__ == "__main__":
    sys.exit(main())
