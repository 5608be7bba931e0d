"""Every fault, and the part that it replaces.

The runtime itself never asks whether a fault is on. The first ten were once defects of real runtimes, which
docs/targets.md names. The others are invented.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from nnconform.backends.builtin.faults import bindings, passes, plans, rules
from nnconform.backends.builtin.network import ARITHMETIC, BROADCASTING, COMPARISONS, CONVOLUTIONS, LOGICAL, REDUCTIONS
from nnconform.backends.builtin.runtime import Runtime

_BACKEND_OF = {".c": "neon", ".cl": "opencl"}


@dataclass(frozen=True)
class Fault:
    apply: Callable[[Runtime], Runtime] = lambda runtime: runtime
    kernels: Mapping[str, Path] = field(default_factory=dict)
    """For each backend, a file whose kernels replace those of the same name. A fault with no file suits both."""


def _rows(table: str, keys: Iterable[str], part: object) -> Fault:
    return Fault(lambda runtime: replace(runtime, **{table: getattr(runtime, table) | dict.fromkeys(keys, part)}))


def _pass(name: str, optimize: object) -> Fault:
    return _rows("passes", [name], optimize)


def _kernels(*files: str) -> Fault:
    paths = [Path(__file__).parent / file for file in files]
    return Fault(kernels={_BACKEND_OF[path.suffix]: path for path in paths})


FAULTS: Mapping[str, Fault] = {
    # The bias after FullyConnected gets the device's axis order too early, and lies along the batch.
    "fc-bias-shape": _pass("lay-out-biases", passes.lay_out_biases_in_device_order),
    # Constants are widened, but a run-time input is copied in by its own unwidened shape.
    "runtime-operand-not-broadcast": Fault(partial(replace, bind=bindings.bind_in_own_shape)),
    # Only the first listed axis is reduced.
    "reduce-first-axis-only": _pass("chain-reduces", passes.reduce_first_axis),
    # The chain renumbers the remaining axes as if they were sorted.
    "reduce-chain-unsorted": _pass("chain-reduces", passes.chain_as_if_sorted),
    # `equalise-ranks` leaves out comparisons.
    "comparison-not-reshaped": _pass("equalise-ranks", passes.equalise_all_but(COMPARISONS)),
    # `equalise-ranks` leaves out And, Or and Xor.
    "logical-not-reshaped": _pass("equalise-ranks", passes.equalise_all_but(LOGICAL)),
    # `Reshape`, inserted or not, takes only numbers.
    "reshape-refuses-bool": _rows("plans", ["Reshape"], plans.reshape_numbers_only),
    # The support query accepts operands that cannot broadcast.
    "support-ignores-shapes": _rows("checks", ["broadcast"], rules.accept_anything),
    # Broadcasting takes the larger size, which is wrong for 0 against 1.
    "broadcast-zero-takes-max": _rows("rules", BROADCASTING - {"PRelu"}, rules.broadcast_by_maximum),
    # A declared shape is trusted in place of the inferred one.
    "declared-shape-unchecked": Fault(partial(replace, reconcile=rules.trust_declared)),
    # The support query accepts operands of mixed types.
    "support-ignores-types": _rows("checks", ["types"], rules.accept_anything),
    # A reduction checks the range of an axis before resolving it.
    "negative-axis-refused": _rows("rules", REDUCTIONS, rules.reduce_without_negative_axes),
    # Operands are widened with trailing axes, not leading ones.
    "rank-padded-on-right": _pass("equalise-ranks", passes.equalise_on_the_right),
    # An activation is fused although another layer or an output needs the result before it.
    "fusion-past-second-reader": _pass("fuse-activations", passes.fuse_without_counting),
    # A widened input is written on the first run only.
    "stale-widened-input": Fault(partial(replace, bind=bindings.bind_widened_once)),
    # The smaller operand goes second, whether or not the op commutes.
    "broadcast-swaps-operands": _rows("plans", ARITHMETIC | COMPARISONS, plans.broadcast_second_only),
    # `perm` is read as where each axis goes.
    "transpose-inverts-perm": _rows("plans", ["Transpose"], plans.transpose_by_scatter),
    # A part's offset is not multiplied by the stride of the axis.
    "concat-offset-unscaled": _rows("plans", ["Concat"], plans.concat_without_stride),
    # A reduction of an empty tensor is not launched, so its result is never written.
    "empty-reduce-skipped": _rows("plans", REDUCTIONS, plans.reduce_unless_empty),
    # A convolution's kernel gets the vertical stride as the horizontal one, and the reverse.
    "conv-strides-swapped": _rows("plans", CONVOLUTIONS, plans.convolve_with_strides_swapped),
    # Only each axis's total padding is kept, and it is split as SAME padding is.
    "conv-padding-evened": _rows("plans", CONVOLUTIONS, plans.convolve_with_even_padding),
    # An activation is fused into BatchNormalization, whose kernel is never told.
    "batchnorm-activation-lost": _rows("plans", ["BatchNormalization"], plans.normalize_without_activation),
    # A MatMul whose inner size is above one block of 1,024 loses the last term of each sum.
    "second-block-short": _rows("plans", ["MatMul"], plans.multiply_with_short_second_block),
    # A DepthwiseConv whose result is wider than one tile of 32 computes only the whole tiles of each row.
    "partial-tile-dropped": _rows("plans", ["DepthwiseConv"], plans.convolve_whole_tiles_only),
    # Add, Sub and Mul share a result of 65,536 elements or more among four threads, and the last share is never
    # computed.
    "last-share-lost": _rows("plans", ["Add", "Sub", "Mul"], plans.share_with_last_thread_idle),
    # NEON only: only whole vectors are stored.
    "vector-tail-dropped": _kernels("tail_dropped.c"),
    # NEON only: a tail is loaded as a whole vector. The values are right, so only the emulator shows it.
    "vector-tail-overread": _kernels("tail_overread.c"),
    # Integer arithmetic goes through float32.
    "int32-through-float": _kernels("int32_through_float.c", "int32_through_float.cl"),
    # Max, Min, Relu and Relu6 use the maximum and minimum that ignore NaN.
    "nan-lost": _kernels("nan_lost.c", "nan_lost.cl"),
    # ReduceMax and ReduceMin start from 0.
    "reduce-starts-at-zero": _kernels("starts_at_zero.c", "starts_at_zero.cl"),
}


def chosen_faults(options: Mapping[str, str]) -> list[Fault]:
    """If both replace the same part, the second one wins."""
    return [FAULTS[options[key]] for key in ("fault", "also") if key in options]


def fault_names(backend: str) -> tuple[str, ...]:
    return tuple(name for name, fault in FAULTS.items() if not fault.kernels or backend in fault.kernels)
