import numpy as np
from record import Case, ints, record

BAD_AXIS = [Case((2, 3), axis=2).raising(r"axis 2 is out of range for shape \(2, 3\)")]
AXES = [
    Case((3, 4)),
    Case((2, 3, 4), axis=1),
    Case((2, 3, 4, 2), axis=(0, 2), keepdims=True),
    Case((2, 3, 4, 2), axis=(0, -1, 2)),
    Case((0, 3), axis=1),
    Case(()),
]


def in_nd(reduce):
    def reference(x, axis=None, keepdims=False, exclude=False):
        axes = {index % x.ndim for index in np.atleast_1d(axis)} if axis is not None else set(range(x.ndim))
        return np.atleast_1d(reduce(x, tuple(set(range(x.ndim)) - axes if exclude else axes), keepdims=keepdims))

    return reference


for kind in ("sum", "mean", "prod", "max", "min"):
    reduce = getattr(np, kind)
    over_nothing = Case((0, 3), axis=0)
    cases = [*AXES, over_nothing] if kind in ("sum", "prod") else AXES
    bad = [*BAD_AXIS, Case((2, 3), axis=(0, 0)).raising("twice")]
    bad += [over_nothing.raising("no elements")] if kind in ("max", "min") else []
    domain = (0.5, 1.5) if kind == "prod" else (-2, 2)
    excluding = [Case((2, 3, 4), axis=0, exclude=True), Case((5,), axis=0, exclude=True)]
    record(kind, in_nd(reduce), cases + excluding, bad, integers=kind != "prod", domain=domain)
    starting = [] if kind == "mean" else [Case((3, 4), axis=0, initial=1)]
    name = "_npi_mean" if kind == "mean" else f"_np_{kind}"
    record(name, reduce, cases + starting, bad, integers=kind in ("sum", "max", "min"), domain=domain)

for kind in ("argmax", "argmin"):
    find = getattr(np, kind)
    cases = [Case((3, 4)), Case((2, 5, 3, 2), axis=1), Case((3, 4), axis=-1, keepdims=True), Case((0, 3), axis=1)]
    record(kind, lambda x, find=find, **how: np.atleast_1d(find(x, **how)), cases, BAD_AXIS, integers=True)
    record(f"_npi_{kind}", find, [*cases, Case(())], BAD_AXIS, integers=True, dtype=lambda _: np.dtype(np.int64))

record(
    "norm",
    lambda x, ord=2, **how: in_nd(np.sum)(np.abs(x) ** ord, **how) ** (1 / ord),
    [*AXES, Case((3, 4), ord=1, axis=0)],
    [*BAD_AXIS, Case((2,), ord=3).raising("ord must be 1 or 2")],
)


def shaping(name, results, bad):
    """The data keeps its order, and each case is given with the shape that it must have."""
    shapes = {(case.inputs, repr(case.attrs)): shape for case, shape in results}

    def reference(*arrays, **attrs):
        return arrays[0].reshape(shapes[tuple(array.shape for array in arrays), repr(attrs)])

    record(name, reference, [case for case, _ in results], bad, integers=True)


shaping(
    "Reshape",
    [
        (Case((2, 3, 4), shape=(4, 0, 2)), (4, 3, 2)),
        (Case((2, 3, 4, 2), shape=(0, -1)), (2, 24)),
        (Case((2, 3, 4), shape=(-3, -2)), (6, 4)),
        (Case((2, 3, 4), shape=(2, -4, -1, 3, -2)), (2, 1, 3, 4)),
        (Case((10, 5, 4), shape=(-1, 0), reverse=True), (50, 4)),
        (Case((2, 3, 4), target_shape=(7, 0, 2), keep_highest=True), (2, 6, 2)),
        (Case((0, 3), shape=(-1, 0)), (0, 3)),
        (Case((), shape=(1, 1)), (1, 1)),
    ],
    [
        Case((2, 3), shape=(4, -1)).raising(r"\(2, 3\).*\(4, -1\)"),
        Case((2, 3), shape=(-1, -1)).raising("cannot reshape"),
        Case((2,), shape=(0, 0)).raising("more axes"),
        Case((6,), shape=(-4, 4, 2)).raising("cannot split"),
    ],
)
shaping(
    "_np_reshape",
    [(Case((2, 3, 4), newshape=(-1, 6)), (4, 6)), (Case((1,), newshape=()), ()), (Case((0, 3), newshape=0), (0,))],
    [Case((2, 3), newshape=(0, 3)).raising("cannot reshape"), Case((2,), newshape=2, order="Z").raising("order")],
)
shaping(
    "_npx_reshape",
    [(Case((2, 1, 3, 4), newshape=(-2, -3, -5)), (2, 12)), (Case((8, 3), newshape=(-6, 2, -1, -4)), (2, 4, 3))],
    [Case((2, 3), newshape=(-3, -1)).raising("not of size 1")],
)
shaping(
    "reshape_like",
    [(Case((6,), (3, 2)), (3, 2)), (Case((6, 5), (3, 2, 4), lhs_end=1, rhs_end=-1), (3, 2, 5))],
    [Case((6,), (4,)).raising("cannot reshape")],
)
shaping("Flatten", [(Case((2, 3, 4, 2)), (2, 24)), (Case((3,)), (3, 1)), (Case((0, 2, 3)), (0, 6))], [])
shaping(
    "expand_dims",
    [(Case((2, 3), axis=-1), (2, 3, 1)), (Case((2, 3, 2), axis=1), (2, 1, 3, 2)), (Case((), axis=0), (1,))],
    [Case((2,), axis=2).raising("out of range")],
)
for name, single in (("squeeze", (1,)), ("_np_squeeze", ())):
    shaping(
        name,
        [(Case((1, 3, 1)), (3,)), (Case((1, 3, 1), axis=-1), (1, 3)), (Case((1, 1)), single), (Case((0, 1)), (0,))],
        [Case((2, 3), axis=0).raising("must have size 1")],
    )


def moving(names, reference, cases, bad=()):
    record(names, reference, cases, bad, integers=True)


moving(
    "transpose _np_transpose",
    np.transpose,
    [Case((3, 4)), Case((2, 3, 4), axes=(1, -1, 0)), Case((2, 3, 4, 5), axes=(0, 3, 1, 2)), Case((0, 2)), Case(())],
    [Case((2, 3), axes=(0,)).raising("each axis")],
)
moving(
    "SwapAxis",
    lambda x, dim1, dim2: np.swapaxes(x, dim1, dim2),
    [Case((2, 3, 4), dim1=0, dim2=-1), Case((2, 3, 4), dim1=1, dim2=2), Case((0, 2), dim1=1, dim2=1)],
    [Case((2,), dim1=0, dim2=1).raising("out of range")],
)
UNSTRETCHABLE = [Case((2, 3), shape=(4, 3)).raising(r"\(2, 3\) to \(4, 3\)")]
moving(
    "broadcast_to",
    lambda x, shape: x + np.zeros([size or 1 for size in shape]),
    [Case((1, 3), shape=(4, 0)), Case((2, 1, 3), shape=(2, 2, 3)), Case((), shape=(2,))],
    UNSTRETCHABLE,
)
moving("_npi_broadcast_to", np.broadcast_to, [Case((3,), shape=(2, 3)), Case((1,), shape=(0,))], UNSTRETCHABLE)
moving(
    "broadcast_like",
    lambda x, like, lhs_axes=None, rhs_axes=None: np.repeat(x, like.shape[(rhs_axes or (0,))[0]], axis=0),
    [Case((1, 3), (4, 3)), Case((1, 3), (2, 5), lhs_axes=(0,), rhs_axes=(-1,))],
    [Case((1, 3), (2, 5), lhs_axes=(0,)).raising("must pair")],
)
moving(
    "Concat",
    lambda *arrays, dim=1: np.concatenate(arrays, dim),
    [Case((2, 3), (2, 1), (2, 2)), Case((2, 3, 2, 2), (2, 1, 2, 2)), Case((2, 3), (0, 3), dim=0), Case((4,), dim=-1)],
    [Case((2, 3), (3, 3)).raising(r"\(2, 3\), \(3, 3\)"), Case((), (), dim=0).raising("out of range")],
)
moving(
    "stack",
    lambda *arrays, axis=0: np.stack(arrays, axis),
    [Case((2, 3), (2, 3)), Case((2, 3), (2, 3), (2, 3), axis=-1), Case((), ()), Case((0,), (0,))],
    [Case((2,), (3,)).raising("one shape")],
)
moving(
    "SliceChannel",
    lambda x, num_outputs, axis=1, squeeze_axis=False: [
        part.squeeze(axis) if squeeze_axis else part for part in np.split(x, num_outputs, axis)
    ],
    [
        Case((2, 6, 2), num_outputs=3),
        Case((2, 3), num_outputs=2, axis=0, squeeze_axis=True),
        Case((0, 2), num_outputs=2),
    ],
    [Case((2, 5), num_outputs=2).raising("equal parts"), Case((2, 4), num_outputs=0).raising("positive")],
)
moving(
    "slice",
    lambda x, begin, end, step=None: x[tuple(map(slice, begin, end, step or [None] * len(begin)))],
    [
        Case((4, 5), begin=(1, None), end=(3, -1)),
        Case((4, 5, 3), begin=(None, 4), end=(None, 0), step=(-1, -2)),
        Case((4, 5), begin=(3,), end=(1,)),
    ],
    [Case((4,), begin=(0, 0), end=(1, 1)).raising("no longer"), Case((4,), begin=0, end=2, step=0).raising("zero")],
)
moving(
    "slice_axis",
    lambda x, axis, begin, end=None: np.take(x, range(x.shape[axis])[begin:end], axis),
    [Case((3, 5, 2), axis=1, begin=1, end=-1), Case((3, 5), axis=-1, begin=-2), Case((0, 3), axis=1, begin=0, end=2)],
    [Case((3, 5), axis=1, begin=1, end=9).raising("1:9")],
)
moving(
    "take",
    lambda a, indices, axis=0, mode="clip": np.take(a, indices.astype(int), axis, mode=mode),
    [
        Case((4, 3), ints([0, 3], [9, -1])),
        Case((2, 4, 3), ints(5, -1, 1, 1), axis=1, mode="wrap"),
        Case((4,), ints(-1, 2), mode="raise"),
        Case((4, 3), ints()),
    ],
    [Case((0, 3), ints(0)).raising("size 0"), Case((2,), ints(0), mode="fold").raising("mode must be one of")],
)
moving(
    "Embedding",
    lambda indices, weight, **sizes: np.take(weight, indices.astype(int), 0, mode="clip"),
    [Case(ints([0, 3], [3, 9]), (4, 3), input_dim=4, output_dim=3), Case(ints(), (4, 3), input_dim=4, output_dim=3)],
    [Case(ints(0), (4, 3), input_dim=5, output_dim=3).raising(r"\(4, 3\), expected \(5, 3\)")],
)


def pick(x, index, axis=-1, keepdims=False, mode="clip"):
    index = index.astype(int) % x.shape[axis] if mode == "wrap" else index.astype(int).clip(0, x.shape[axis] - 1)
    picked = np.take_along_axis(x, np.expand_dims(index, axis), axis)
    return picked if keepdims else picked.squeeze(axis)


moving(
    "pick",
    pick,
    [Case((3, 4), ints(0, 9, 2)), Case((3, 2), ints(-1, 4), axis=0, keepdims=True, mode="wrap"), Case((0, 4), ints())],
    [Case((2, 3), ints()).raising(r"index has shape \(0,\), expected \(2,\)")],
)
record(
    "one_hot",
    lambda indices, depth, on_value=1, off_value=0: np.where(
        indices[..., None] == np.arange(depth), on_value, off_value
    ),
    [Case(ints([0, 2], [5, -1]), depth=3), Case(ints(1), depth=2, on_value=4, off_value=-1), Case(ints(), depth=2)],
    [Case(ints(1), depth=-1).raising("depth")],
    dtype=lambda _: np.dtype(np.float32),
)
ROW_KEY = {"pattern": ("array", (1, 2, 1))}
moving(
    "_gluonic_index",
    lambda x, rows, pattern: x[rows.astype(int), 1:3],
    [Case((4, 3), ints(3, -1, 0), **ROW_KEY), Case((4, 3), ints(), **ROW_KEY)],
    [Case((4,), ints(0), **ROW_KEY).raising("does not fit")],
)


def assign_rows(x, value, rows, pattern):
    x = x.copy()
    x[rows.astype(int), 1:3] = value
    return x


moving(
    "_gluonic_index_assign",
    assign_rows,
    [Case((4, 3), (3, 2), ints(3, -1, 0), **ROW_KEY), Case((4, 3), (), ints(1), **ROW_KEY)],
    [Case((4, 3), (3,), ints(0), **ROW_KEY).raising("cannot broadcast")],
)

INNER_MISMATCH = [Case((2, 3), (4, 5)).raising(r"\(2, 3\).*\(4, 5\)")]
moving(
    "dot",
    lambda a, b, transpose_a=False, transpose_b=False: np.atleast_1d(
        np.tensordot(a, b, (0 if transpose_a else -1, -1 if transpose_b else 0))
    ),
    [
        Case((5, 3), (3, 4)),
        Case((3,), (3,)),
        Case((3, 2, 4), (5, 2, 3), transpose_a=True, transpose_b=True),
        Case((2, 0), (0, 3)),
        Case((0, 2), (2, 3)),
    ],
    INNER_MISMATCH,
)
moving(
    "_np_dot",
    lambda a, b: np.tensordot(a, b, (-1, -2)) if b.ndim > 2 else np.dot(a, b),  # NumPy 2.6 deprecates dot for these
    [Case((2, 3), (4, 3, 2)), Case((3,), (3,)), Case((), (2, 2)), Case((2, 3), (3,))],
    INNER_MISMATCH,
)
moving(
    "_npi_matmul",
    np.matmul,
    [Case((2, 1, 3, 4), (3, 4, 2)), Case((4,), (2, 4, 3)), Case((2, 3, 4), (4,)), Case((0, 2, 3), (0, 3, 2))],
    [*INNER_MISMATCH, Case((), (2,)).raising("one size")],
)
moving(
    "batch_dot",
    lambda a, b, transpose_a=False, transpose_b=False: (
        (a.swapaxes(-1, -2) if transpose_a else a) @ (b.swapaxes(-1, -2) if transpose_b else b)
    ),
    [Case((2, 3, 4), (2, 4, 5)), Case((2, 2, 4, 3), (2, 2, 5, 4), transpose_a=True, transpose_b=True)],
    [Case((2, 3, 4), (3, 4, 5)).raising("equally many"), Case((2, 3, 4), (2, 5, 5)).raising("cannot multiply")],
)

NEGATIVE = [Case(shape=(2, -1)).raising("negative")]
FILLS = [Case(shape=(2, 3)), Case(shape=4), Case(shape=(0, 2)), Case(shape=())]
record("_zeros", np.zeros, FILLS, NEGATIVE)
record("_ones", np.ones, FILLS, NEGATIVE)
record("_full", lambda shape, value: np.full(shape, value), [Case(shape=(2, 3), value=1.5), Case(shape=(), value=2)])
record(
    "_arange",
    lambda start, stop=None, step=1, repeat=1: np.arange(*((0, start) if stop is None else (start, stop)), step).repeat(
        repeat
    ),
    [Case(start=5), Case(start=1, stop=-1, step=-0.25, repeat=2), Case(start=3, stop=1)],
    [Case(start=0, stop=1, step=0).raising("steps of 0")],
)


def moments(mean, deviation, low=-np.inf, high=np.inf):
    def check(drawn, *inputs):
        assert low <= drawn.min() and drawn.max() < high
        assert abs(drawn.mean() - mean) < 5 * deviation / drawn.size**0.5
        assert abs(drawn.std() / deviation - 1) < 0.05

    return check


for name, size in (("_random_{}", "shape"), ("_npi_{}", "size")):
    many = {size: (100, 100)}
    bad = [Case(**many, dtype="int32").raising("must be a float"), Case(**{size: -1}).raising("negative")]
    record(name.format("uniform"), None, [Case(low=1, high=4, **many)], bad, check=moments(2.5, 0.75**0.5, 1, 4))
    record(name.format("normal"), None, [Case(loc=3, scale=2, **many)], bad, check=moments(3, 2))
record(
    "_random_randint",
    None,
    [Case(low=-2, high=5, shape=(100, 100))],
    [Case(low=2, high=2).raising("below high"), Case(low=0, high=2**40).raising("fit int32")],
    check=moments(1, 2, -2, 5),
)


def is_shuffled(result, rows):
    assert not np.array_equal(result, rows)
    assert sorted(map(tuple, result)) == sorted(map(tuple, rows))


record("_shuffle", None, [Case((30, 2))], [Case(()).raising("0-d")], check=is_shuffled)
