"""Launches of our own matrix products and convolutions, which `cuda_src/products.cuh` explains."""

import math
from typing import Any, NamedTuple

from gluonic import _primitives as p
from gluonic._backends.cuda.arguments import Out, c_type
from gluonic._backends.cuda.schedule import BLOCK, WARP, CudaSchedule, blocks_for, ceil_div
from gluonic._backends.views import View
from gluonic._base import dtypes
from gluonic._primitives import Geometry, Primitive, Shape

# Fixed, so that sums are grouped in the same way on every card.
_ENOUGH_BLOCKS = 256
_SHORTEST_SPLIT = 256
_MOST_SPLITS = 256
_RUN = 4
_LARGEST_INT = 2**31 - 1


class Tile(NamedTuple):
    rows: int
    columns: int
    depth: int
    row_squares: int
    column_squares: int

    @property
    def threads(self) -> int:
        return self.rows * self.columns // (16 * self.row_squares * self.column_squares)


# From the fastest to the least wasteful. Sums of 8 bytes have room only in the last two.
TILES = (Tile(128, 128, 8, 2, 2), Tile(128, 64, 16, 2, 1), Tile(64, 64, 16, 1, 1), Tile(32, 32, 16, 1, 1))


class Sizes(NamedTuple):
    batches: int
    rows: int
    columns: int
    depth: int

    def blocks(self, tile: Tile) -> int:
        return self.batches * ceil_div(self.rows, tile.rows) * ceil_div(self.columns, tile.columns)


class Epilogue(NamedTuple):
    bias: View | None = None
    addend: View | None = None
    relu: bool = False


class Task(NamedTuple):
    """A product to be computed. A convolution's activations are row-major, and its weight is channels-last."""

    product: Primitive
    a: View
    b: View
    shape: Shape  # of the result
    geometry: Geometry | None = None
    groups: int = 1

    @property
    def weight_shape(self) -> Shape:
        return self.shape if self.product is p.convolution_weight_gradient else self.b.shape

    @property
    def flops(self) -> int:
        if self.geometry is None:
            return 2 * math.prod(self.shape) * self.a.shape[-1]
        return 2 * self.a.shape[0] * math.prod(self.geometry.out_size) * math.prod(self.weight_shape)


class Problem(NamedTuple):
    """A batch of products, as a class of `cuda_src` with its own arguments."""

    file: str
    kind: str
    sizes: Sizes
    arguments: tuple[Any, ...]
    runs_along_depth: bool


def choose_tile(sizes: Sizes, itemsize: int) -> Tile | None:
    """Return the largest tile that is mostly used and keeps the card busy, or None if the result is too thin."""
    if min(sizes.rows, sizes.columns) < 8:
        return None
    splits, elements = max(sizes.depth // _SHORTEST_SPLIT // 4, 1), math.prod(sizes[:3])
    for tile in TILES[:-1] if itemsize <= 4 else TILES[2:-1]:
        blocks = sizes.blocks(tile)
        if 4 * elements >= 3 * blocks * tile.rows * tile.columns and 2 * blocks * splits >= _ENOUGH_BLOCKS:
            return tile
    return TILES[-1]


def multiply(schedule: CudaSchedule, task: Task, epilogue: Epilogue = Epilogue()) -> View:  # noqa: B008
    """Emit the product. One with few results and a long depth is split, and a second launch adds up the parts."""
    out, sum_type = schedule.new(task.shape, task.a.dtype), _sum_type(task)
    file, kind, sizes, arguments, runs_along_depth = _convolution(task, task.geometry) if task.geometry else _gemm(task)
    a, b = (task.b, task.a) if task.product is p.convolution_weight_gradient else (task.a, task.b)
    elements = math.prod(sizes[:3])
    if tile := choose_tile(sizes, sum_type.itemsize):
        function = f"multiply_tiles<{kind}, Tile<{', '.join(map(str, tile))}>>"
        blocks, threads, shortest = sizes.blocks(tile), tile.threads, _SHORTEST_SPLIT
    else:
        lanes = WARP if runs_along_depth and sizes.depth >= 4 * WARP else 1
        function = f"multiply_directly<{kind}, {lanes}>"
        blocks, threads, shortest = blocks_for(elements * lanes), BLOCK, _SHORTEST_SPLIT * (4 if lanes > 1 else 1)
    wanted = max(min(_ENOUGH_BLOCKS * BLOCK // (blocks * threads), sizes.depth // shortest, _MOST_SPLITS), 1)
    split_depth = WARP * max(ceil_div(sizes.depth, wanted * WARP), 1)  # whole slabs of any tile
    splits = max(ceil_div(sizes.depth, split_depth), 1)

    def product(*factors: View | None, out: View, epilogue: Epilogue) -> tuple[Any, ...]:
        operands = [view and schedule.resident(view) for view in (*factors, *epilogue[:2])]
        return (*operands, Out(out), *sizes[:3], splits, split_depth, epilogue.relu), *arguments

    sums = schedule.new((splits, elements), sum_type) if splits > 1 else out
    first = product(a, b, out=sums, epilogue=Epilogue() if splits > 1 else epilogue)
    schedule.launch(
        f"{file}:{function}", (blocks, splits), first, block=(threads,), label=task.product.name, flops=task.flops
    )
    if splits > 1:
        schedule.each(f"{file}:finish_sums<{kind}>", elements, product(sums, None, out=out, epilogue=epilogue))
    return out


def _sum_type(task: Task) -> dtypes.DType:
    return dtypes.working(task.a.dtype)


def _run_length(*counts: int) -> int:
    return 1 if any(count % _RUN for count in counts) else _RUN


def _matrix(view: View) -> tuple[str, tuple[int, ...], bool]:
    """For a stack of (lines, depth): its StridedFactor, its strides, and whether it is densest along the depth."""
    (lines, depth), strides = view.shape[-2:], (0, *view.strides)[-3:]
    along_depth = lines == 1 or (depth > 1 and abs(strides[2]) <= abs(strides[1]))
    count, stride = (depth, strides[2]) if along_depth else (lines, strides[1])
    run = _run_length(count) if stride == 1 else 1
    return f"StridedFactor<{c_type(view.dtype)}, {int(along_depth)}, {run}>", strides, along_depth


def _gemm(task: Task) -> Problem:
    sizes = Sizes(*(1, *task.shape, task.a.shape[-1])[-4:])
    columns = task.b.transposed((*range(len(task.shape) - 2), -1, -2))
    (left, left_strides, left_is_deep), (right, right_strides, right_is_deep) = _matrix(task.a), _matrix(columns)
    kind = f"MatrixProduct<{c_type(_sum_type(task))}, {left}, {right}>"
    along_depth = right_is_deep if sizes.rows < sizes.columns else left_is_deep
    return Problem("gemm.cu", kind, sizes, (sizes.depth, left_strides, right_strides), along_depth)


def _convolution(task: Task, geometry: Geometry) -> Problem:
    product, groups, images = task.product, task.groups, task.a.shape[0]
    filters, channels, taps = task.weight_shape[0] // groups, task.weight_shape[1], math.prod(geometry.kernel)
    windows = images * math.prod(geometry.out_size)
    axes = [(1, 1, 1, 1, 0, 1)] * (len(geometry.kernel) < 2) + list(zip(*geometry, strict=True))
    runs = f"{_run_length(channels)}, {_run_length(filters)}"
    if product is p.convolution:
        kind, sizes, runs = "Convolution", Sizes(groups, windows, filters, taps * channels), runs[0]
    elif product is p.convolution_weight_gradient:
        kind, sizes = "WeightGradient", Sizes(groups, filters, taps * channels, windows)
    else:
        phases = math.prod(map(min, geometry.stride, geometry.in_size))
        positions = images * math.prod(map(ceil_div, geometry.in_size, geometry.stride))
        reach = math.prod(ceil_div(k, s // math.gcd(s, d)) for _, _, k, s, _, d in axes)
        kind, sizes = "DataGradient", Sizes(groups * phases, positions, channels, reach * filters)
    spans = [n + abs(pad) + (o + 1) * s + (k + s) * d for n, o, k, s, pad, d in axes]
    index = "int" if max(*sizes, *spans) + 2 * WARP < _LARGEST_INT else "i64"
    return Problem(
        "convolution.cu",
        f"{kind}<{c_type(_sum_type(task))}, {c_type(task.a.dtype)}, {index}, {len(axes)}, {runs}>",
        sizes,
        (images, groups, channels, filters, tuple((*axis, axis[3] // math.gcd(axis[3], axis[5])) for axis in axes)),
        runs_along_depth={"Convolution": channels, "DataGradient": filters}.get(kind, 0) >= WARP // 2,
    )
