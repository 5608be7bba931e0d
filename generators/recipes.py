"""A recipe adds one op to a draft, given its main operand. Every shape is right by construction."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial

from nnconform.generators import computing, images, moving
from nnconform.generators.draft import MAX_RANK, Draft, extent
from nnconform.graph.model import QUANTIZED, Shape
from nnconform.graph.ops.images import as_nhwc
from nnconform.graph.ops.table import OPS, family


@dataclass(frozen=True)
class Recipe:
    add: Callable[[Draft, str, str], str]
    """It takes the draft, the op and the main operand, and returns the name of the result."""
    ranks: tuple[int, int] = (0, MAX_RANK)
    """The lowest and the highest rank that the main operand may have."""
    filled: bool = False
    """The main operand must not be empty."""
    suits: Callable[[Draft, Shape], object] = lambda draft, shape: True
    """Whether the main operand's shape meets any further demand of the op."""
    start: Callable[[Draft], Shape] | None = None
    """It chooses a shape for a new main operand, where not every shape would do."""
    composite: bool = False
    """The op multiplies several times, in any order. It gets no extreme values, as some orders would overflow."""


NOT_FINITE = frozenset(("NaN", "infinities"))


def takes(draft: Draft, op: str, name: str) -> bool:
    """Whether a tensor can be the op's main operand."""
    recipe, row, type_ = RECIPES[op], OPS[op], draft.types[name]
    if type_.dtype not in draft.space.dtypes_of(op) or not recipe.ranks[0] <= type_.rank <= recipe.ranks[1]:
        return False
    if (recipe.filled and not type_.size) or not draft.is_ordinary(name):
        return False
    if row.finite_only and draft.traits & NOT_FINITE:
        return False
    if not type_.rank and row.attrs and "scalars" not in draft.traits:  # A scalar has no axes to vary.
        return False
    needs_positive = row.domain() in ("positive", "divisor") and op != "Pow" and "any domain" not in draft.traits
    return (not needs_positive or name in draft.positive) and bool(recipe.suits(draft, type_.shape))


def first_operand(draft: Draft, op: str, dtypes: list[str] | None = None, constant: bool = False) -> str:
    """A fresh main operand for the op."""
    recipe, dtypes = RECIPES[op], dtypes or draft.space.dtypes_of(op)
    dtype = draft.choose.pick(dtypes) if "any type" in draft.traits else dtypes[0]
    shape = recipe.start(draft) if recipe.start else draft.shape(*recipe.ranks)
    shape = tuple(size or 1 for size in shape) if recipe.filled else shape
    name = draft.fresh(dtype, shape, OPS[op].domain(), constant_share=0.1)
    if constant and name in draft.inputs:
        return draft.constant(draft.inputs[name][0], draft.types[name].quant)
    return name


def _with_a_one(draft: Draft) -> Shape:
    return tuple(draft.choose.shuffled((1, *draft.shape(0, MAX_RANK - 1))))


def _with_a_row(draft: Draft) -> Shape:
    outer = draft.shape(0, MAX_RANK - 1)[1:]
    return (*outer, max(draft.size(draft.room // extent(outer)), 3))


def _with_axes_to_spare(draft: Draft) -> Shape:
    """Unsorted axes need two axes to reduce, and a mistake shows best if a third axis remains."""
    return draft.shape(3 if draft.wants("unsorted axes") else 0)


def _factor(draft: Draft) -> Shape:
    return draft.shape(2, 2) if draft.choose.chance(0.4) else draft.shape(1 if "rank-1 factors" in draft.traits else 2)


def _reblocking(op: str, start: Callable[[Draft], Shape]) -> Recipe:
    return replace(
        _on_images(images.reblock),
        start=start,
        suits=lambda draft, shape: images.blocks(op, as_nhwc(shape, draft.layout)),
    )


def _unary(**options: tuple[object, ...]) -> Recipe:
    return Recipe(
        lambda draft, op, main: draft.add(op, main, **{key: draft.choose.pick(v) for key, v in options.items()})
    )


_on_images = partial(Recipe, ranks=(4, 4), filled=True, start=Draft.image)
_along_axis = partial(Recipe, ranks=(1, MAX_RANK), filled=True)
_with_axes = partial(Recipe, ranks=(1, MAX_RANK))
_reduction = partial(Recipe, start=_with_axes_to_spare)

RECIPES: Mapping[str, Recipe] = {
    **dict.fromkeys(family("arithmetic") + family("comparison") + family("logical"), Recipe(computing.binary)),
    **dict.fromkeys((*family("activation"), *family("unary"), "Identity", "Dequantize"), _unary()),
    **dict.fromkeys((op for op in family("arithmetic") if OPS[op].domain(1) == "divisor"), Recipe(computing.divide)),
    "Pow": Recipe(computing.power),
    "PRelu": Recipe(computing.prelu),
    "Where": Recipe(computing.where),
    **dict.fromkeys(("ReduceSum", "ReduceAll", "ReduceAny"), _reduction(computing.reduce)),
    **dict.fromkeys(
        ("ReduceMean", "ReduceMax", "ReduceMin"), _reduction(partial(computing.reduce, terms=range(1, 1 << 30)))
    ),
    "ReduceProd": _reduction(computing.reduce_product),
    **dict.fromkeys(family("search"), _along_axis(computing.search)),
    "FullyConnected": Recipe(computing.fully_connected, ranks=(2, 2)),
    "BiasAdd": Recipe(computing.bias_add, ranks=(2, MAX_RANK)),
    "MatMul": _with_axes(
        computing.matmul, suits=lambda draft, shape: shape[1:] or "rank-1 factors" in draft.traits, start=_factor
    ),
    "Gemm": Recipe(computing.gemm, ranks=(2, 2), composite=True),
    "Conv": _on_images(images.conv),
    "DepthwiseConv": _on_images(images.depthwise_conv),
    "ConvTranspose": _on_images(images.conv_transpose),
    **dict.fromkeys(family("pooling"), _on_images(images.pool)),
    "BatchNormalization": _on_images(images.batch_normalization, composite=True),
    **dict.fromkeys(("Softmax", "LogSoftmax"), _along_axis(computing.softmax)),
    "LayerNormalization": _along_axis(
        computing.layer_normalization,
        suits=lambda draft, shape: shape[-1] > 2,
        start=_with_a_row,
        composite=True,
    ),
    "L2Normalization": _along_axis(computing.l2_normalization),
    "Clip": Recipe(computing.clip),
    "LeakyRelu": _unary(alpha=(0.125, 0.5, 2.0, -0.5, 0.0)),
    "Elu": _unary(alpha=(1.0, 1.0, 0.5, 2.0)),
    "Cast": Recipe(computing.cast),
    "Quantize": _unary(to=QUANTIZED),
    "Reshape": Recipe(moving.reshape),
    "Transpose": Recipe(moving.transpose),
    "Concat": _with_axes(moving.concat),
    "Expand": Recipe(moving.expand),
    "Tile": _with_axes(moving.tile),
    "Squeeze": _with_axes(moving.squeeze, suits=lambda draft, shape: 1 in shape, start=_with_a_one),
    "Unsqueeze": Recipe(moving.unsqueeze, ranks=(0, MAX_RANK - 1)),
    "Slice": _with_axes(moving.slice_),
    "Split": _along_axis(moving.split),
    "Pad": _with_axes(moving.pad),
    "Gather": _along_axis(moving.gather),
    "DepthToSpace": _reblocking("DepthToSpace", lambda draft: draft.image(channel_unit=draft.choose.pick((4, 4, 9)))),
    "SpaceToDepth": _reblocking("SpaceToDepth", lambda draft: draft.image(side_unit=draft.choose.pick((2, 2, 3)))),
    "Resize": _on_images(images.resize),
}
