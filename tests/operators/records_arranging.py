"""Records of the operators that sort, repeat, pad, and address by coordinates or lengths."""

import functools

import numpy as np
from record import Case, ints, record

BAD_AXIS = [Case((2, 3), axis=2).raising("axis 2 is out of range")]
moving = functools.partial(record, integers=True)


def always(dtype):
    return lambda _: np.dtype(dtype)


def argsort(x, axis=-1, is_ascend=True):
    return np.argsort(x if is_ascend else -x, axis, kind="stable")


def topk(x, axis=-1, k=1, ret_typ="indices", is_ascend=False):
    order = argsort(x, axis, is_ascend)
    chosen = order.take(range(k), axis) if k > 0 else order
    values = np.take_along_axis(x, chosen, axis)
    mask = (np.argsort(order, axis) < k).reshape(x.shape)
    return {"value": values, "both": [values, chosen], "mask": mask}[ret_typ]


SORTS = [Case((3, 5)), Case((2, 4, 3), axis=1, is_ascend=False), Case((2, 3), axis=None), Case((0, 3)), Case((2, 0))]


moving("sort", lambda x, **a: np.take_along_axis(x, argsort(x, **a), a.get("axis", -1)), SORTS, BAD_AXIS)
moving(
    "argsort",
    argsort,
    SORTS,
    [*BAD_AXIS, Case((300,), dtype="uint8").raising("cannot hold")],
    dtype=always("f4"),
)
record(
    "topk",
    topk,
    [
        Case((3, 5), k=2, ret_typ="value"),
        Case((2, 4, 3), axis=1, k=3, ret_typ="both", is_ascend=True),
        Case((4, 3), axis=0, k=2, ret_typ="mask"),
        Case((2, 3), axis=None, k=4, ret_typ="mask"),
        Case((2, 3), k=0, ret_typ="value"),
    ],
    [*BAD_AXIS, Case((2, 3), k=4).raising("only 3 elements")],
)

moving(
    "tile",
    lambda x, reps: np.tile(x, reps),
    [
        Case((2, 3), reps=(2, 2)),
        Case((2, 1, 3), reps=2),
        Case((3,), reps=(2, 1, 2)),
        Case((), reps=()),
    ],
    [Case((2,), reps=-1).raising("negative"), Case((2,), reps=0).raising("positive")],
)
moving(
    "repeat",
    np.repeat,
    [Case((2, 3), repeats=2), Case((2, 3, 2), repeats=3, axis=-2), Case((2, 2), repeats=0, axis=0)],
    [Case((2,), repeats=-1).raising("negative"), Case((2,), repeats=1, axis=1).raising("out of range")],
)
moving("reverse", np.flip, [Case((2, 3), axis=1), Case((2, 3, 4), axis=(0, -1)), Case((0, 2), axis=(0, 1))], BAD_AXIS)
moving(
    "broadcast_axis",
    lambda x, axis, size: functools.reduce(lambda y, pair: y.repeat(*pair), zip(size, axis, strict=True), x),
    [Case((1, 3, 1), axis=(0, 2), size=(2, 4)), Case((2, 1), axis=(1,), size=(3,))],
    [Case((2, 3), axis=0, size=4).raising("cannot broadcast"), Case((1,), axis=0).raising("equally long")],
)


def pad(x, mode, pad_width, constant_value=0):
    return np.pad(
        x, np.reshape(pad_width, (-1, 2)), mode, **{"constant_values": constant_value} if mode == "constant" else {}
    )


WIDTHS = (0, 0, 0, 0, 1, 2, 2, 0)
moving(
    "Pad",
    pad,
    [
        Case((1, 2, 3, 3), mode="constant", pad_width=WIDTHS, constant_value=2),
        Case((1, 2, 3, 3), mode="edge", pad_width=WIDTHS),
        Case((1, 2, 3, 3), mode="reflect", pad_width=WIDTHS),
        Case((0,), mode="constant", pad_width=(1, 1)),
    ],
    [
        Case((2,), mode="reflect", pad_width=(2, 0)).raising("too short"),
        Case((0,), mode="edge", pad_width=(1, 0)).raising("too short"),
        Case((2,), mode="edge", pad_width=(-1, 0)).raising("not negative"),
    ],
)


def depth_to_space(x, block_size):
    out = np.zeros((len(x), x.shape[1] // block_size**2, *np.multiply(x.shape[2:], block_size)))
    for place, part in enumerate(np.split(x, block_size**2, 1)):
        out[:, :, place // block_size :: block_size, place % block_size :: block_size] = part
    return out


def space_to_depth(x, block_size):
    return np.concatenate([x[:, :, i::block_size, j::block_size] for i, j in np.ndindex(block_size, block_size)], 1)


INDIVISIBLE = [
    Case((1, 3, 3, 2), block_size=2).raising("multiple"),
    Case((1, 4, 2, 2), block_size=0).raising("positive"),
]
moving("depth_to_space", depth_to_space, [Case((2, 8, 2, 3), block_size=2)], INDIVISIBLE)
moving("space_to_depth", space_to_depth, [Case((2, 2, 4, 6), block_size=2)], INDIVISIBLE)


def split(x, indices=(), axis=1, squeeze_axis=False, sections=0):
    return [part.squeeze(axis) if squeeze_axis else part for part in np.array_split(x, sections or indices[1:], axis)]


moving(
    "_split_v2",
    split,
    [
        Case((2, 5), indices=(0, 1, 3)),
        Case((3, 2), indices=(), sections=3, axis=0, squeeze_axis=True),
        Case((5,), indices=(), sections=3, axis=0),
        Case((3,), indices=(0, 2, 9), axis=-1),
    ],
    [Case((2, 2)).raising("sections, or indices")],
)
moving("_rnn_param_concat", lambda *parts, dim: np.concatenate(parts, dim), [Case((2,), (3,), dim=0)])
moving(
    "diag",
    lambda x, k=0, **axes: np.diag(x, k) if x.ndim == 1 else np.diagonal(x, k, **axes),
    [Case((3,), k=-1), Case((3, 4), k=2), Case((4, 2), k=-1), Case((2, 3, 4), axis1=-1, axis2=0)],
    [Case((2, 2), axis1=1).raising("twice"), Case((2, 2), k=5).raising("no diagonal 5")],
)
moving("shape_array", lambda x: np.array(x.shape), [Case((2, 3)), Case((0,)), Case(())], dtype=always("i8"))
moving("size_array", lambda x: np.array([x.size]), [Case((2, 3)), Case((0,)), Case(())], dtype=always("i8"))


def on_each_sequence(function, keeps_time=True):
    def reference(x, lengths=None, use_sequence_length=False, axis=0, **attrs):
        sequences = np.moveaxis(x, axis, 1)
        lengths = lengths.astype(int) if use_sequence_length else [x.shape[axis]] * len(sequences)
        results = np.array([function(s[:n], s[n:], **attrs) for s, n in zip(sequences, lengths, strict=True)])
        return np.moveaxis(results, 1, axis) if keeps_time else results

    return reference


LENGTHS = [
    Case((4, 3, 2), ints(2, 4, 1), use_sequence_length=True),
    Case((2, 3), ints(3, 2), use_sequence_length=True, axis=1),
    Case((3, 2, 2)),
]
BAD_LENGTHS = [
    Case((4, 3), ints(1, 2), use_sequence_length=True).raising(r"expected \(3,\)"),
    Case((4,)).raising("axis of time"),
    Case((2, 2, 2), axis=2).raising("0 or 1"),
]
moving(
    "SequenceMask",
    on_each_sequence(lambda inside, rest, value=0: np.concatenate([inside, np.full_like(rest, value)])),
    [*LENGTHS, Case((3, 2), ints(0, 9), use_sequence_length=True, value=2)],
    BAD_LENGTHS,
)
moving("SequenceLast", on_each_sequence(lambda inside, rest: inside[-1], keeps_time=False), LENGTHS, BAD_LENGTHS)
moving(
    "SequenceReverse", on_each_sequence(lambda inside, rest: np.concatenate([inside[::-1], rest])), LENGTHS, BAD_LENGTHS
)


def written(x, key, value):
    x = x.copy()
    x[key] = value
    return x


def key_of(indices):
    return tuple(indices.astype(int))


def summed_at(x, indices, shape):
    totals = np.zeros(shape)
    np.add.at(totals, key_of(indices), x)
    return totals


PLACES = ints([1, 0, 2], [0, 1, 1])
TOO_DEEP = [Case((3,), PLACES, shape=(4,)).raising("coordinate"), Case((2,), PLACES, shape=(3, 2)).raising(r"\(2,\)")]
moving(
    "gather_nd",
    lambda x, indices: x[key_of(indices)],
    [Case((3, 2), PLACES), Case((3, 2, 2), ints([[1, -1], [1, 0]])), Case((2, 3), ints([]))],
    [Case((3,), PLACES).raising("coordinate")],
)
moving(
    "scatter_nd",
    lambda x, indices, shape: written(np.zeros(shape), key_of(indices), x),
    [Case((3,), PLACES, shape=(3, 2)), Case((2, 2), ints([2, 0]), shape=(4, 2))],
    TOO_DEEP,
)
moving("_backward_gather_nd", summed_at, [Case((3, 2), ints([2, 0, 2]), shape=(4, 2))], TOO_DEEP)
moving("_scatter_set_nd", lambda x, y, at, shape: written(x, key_of(at), y), [Case((3, 2), (3,), PLACES, shape=(3, 2))])
record(
    "_ravel_multi_index",
    lambda x, shape: np.ravel_multi_index(key_of(x), (9, *shape[1:])),
    [Case(PLACES, shape=(3, 4)), Case(PLACES, shape=(-1, 2))],
    [Case(PLACES, shape=(3,)).raising("coordinate")],
)
record(
    "_unravel_index",
    lambda x, shape: np.array(np.unravel_index(x.astype(int), (9, *shape[1:]))),
    [Case(ints(0, 7, 23), shape=(2, 3, 4)), Case(ints([5, 1], [2, 0]), shape=(-1, 2))],
    [Case(ints(1), shape=(2, 0)).raising("positive")],
)
record(
    "_histogram",
    lambda x, bins=None, bin_cnt=None, range=None: np.histogram(x, bin_cnt or bins, range),
    [
        Case((4, 5), bin_cnt=5, range=(-1, 1.5)),
        Case(ints(0, 1, 1, 2.5, 4, 5, -1), ints(0, 1, 3, 4)),
        Case((9,), bin_cnt=3),
        Case(ints(2, 2), bin_cnt=1),
        Case((0,), bin_cnt=2, range=(0, 1)),
    ][::-1],
    [Case((3,), bin_cnt=2, range=(1, 0)).raising("low, high"), Case((3,), ints(1)).raising("two edges")],
    differentiable=False,
    dtype=always("i8"),
)

moving(
    "slice_like",
    lambda x, like, axes=(0, 1): x[tuple(slice(like.shape[i] if i in axes else None) for i in range(x.ndim))],
    [Case((3, 4), (2, 3)), Case((3, 4, 2), (5, 2), axes=(1,))],
    [Case((3, 4), (2,)).raising("rank"), Case((3, 4), (4, 4)).raising("shorter")],
)
CUT = {"begin": (2, 1), "end": (None, 3), "step": (-2, 1)}
moving(
    "_slice_assign",
    lambda x, y, begin, end, step: written(x, tuple(map(slice, begin, end, step)), y),
    [Case((3, 4), (2, 2), **CUT)],
    [Case((3, 4), (2, 3), **CUT).raising(r"expected \(2, 2\)")],
)
moving(
    "_slice_assign_scalar",
    lambda x, scalar, begin, end, step: written(x, tuple(map(slice, begin, end, step)), scalar),
    [Case((3, 4), scalar=2, **CUT)],
)
moving(
    "batch_take",
    lambda x, at: x[np.arange(len(x)), at.astype(int).clip(0, x.shape[1] - 1)],
    [Case((3, 2), np.array([1, -1, 5], np.int32))],
    [Case((3, 2), ints(0, 1)).raising(r"expected \(3,\)")],
)
moving(
    "fill_element_0index",
    lambda x, values, at: written(x, (np.arange(len(x)), at.astype(int)), values),
    [Case((3, 4), (3,), ints(1, 0, 3))],
    [Case((3, 4), (2,), ints(1, 0, 3)).raising("mhs")],
)
moving("_onehot_encode", lambda at, like: np.eye(like.shape[1])[at.astype(int)], [Case(ints(2, 0), (2, 3))])
record(
    "_eye",
    lambda N, M=0, k=0: np.eye(N, M or N, k),
    [Case(N=3), Case(N=2, M=4, k=1), Case(N=2, k=-5), Case(N=0)],
    [Case(N=-1).raising("negative")],
)
record(
    "_linspace",
    np.linspace,
    [
        Case(start=1, stop=-2, num=5),
        Case(start=0, stop=1, num=4, endpoint=False),
        *(Case(start=2, stop=3, num=n) for n in (0, 1)),
    ],
    [Case(start=0, stop=1, num=-1).raising("negative")],
)
