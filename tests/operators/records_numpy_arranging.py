"""Records of the operators that make and rearrange `np` arrays."""

import numpy as np
from record import Case, record

MATRIX = Case((2, 3))
NEGATIVE = [Case(shape=(2, -1)).raising("negative")]


def whole(*values):
    return np.array(values, np.int64)


def moving(names, reference, cases, bad=()):
    record(names, reference, cases, bad, integers=True)


record("_npi_zeros", np.zeros, [Case(shape=(2, 0)), Case(shape=())], NEGATIVE)
record("_npi_ones", np.ones, [Case(shape=3)], NEGATIVE)
record(
    "_npi_full",
    lambda shape, value_type=None, **numbers: np.full(shape, max(numbers.values())),
    [
        Case(shape=2, value=1.5),
        Case(shape=2, double_value=2.5, value_type=2),
        Case(shape=(), int_value=3, value_type=0),
    ],
)
moving("_npi_full_like", np.full_like, [Case((2, 3), fill_value=7)])
record(
    "_npi_linspace",
    lambda num, endpoint=True, **bounds: np.linspace(*list(bounds.values())[:2], num, endpoint),
    [Case(start=1, stop=-2, num=5), Case(start_int=1, stop_int=4, num=3, endpoint=False), Case(start=0, stop=1, num=0)],
    [Case(start=0, stop=1, num=-1).raising("negative")],
)
record("_npi_logspace", np.logspace, [Case(start=0, stop=2, num=4), Case(start=1, stop=3, num=2, base=2)])
record("_npi_indices", np.indices, [Case(dimensions=(2, 3)), Case(dimensions=())], dtype=lambda _: np.dtype(np.int32))
for window in ("hanning", "hamming", "blackman"):
    record(f"_npi_{window}", getattr(np, window), [Case(M=6), Case(M=1), Case(M=-2)])
record("_npi_eye", np.eye, [Case(N=3), Case(N=2, M=4, k=1), Case(N=2, M=0)], [Case(N=-1).raising("-1 rows")])
record("_npi_identity", lambda shape: np.eye(*shape), [Case(shape=(3, 3))])
record("_npi_tri", np.tri, [Case(N=3), Case(N=2, M=4, k=-1)])
record(
    "_npi_tril_indices",
    np.tril_indices,
    [Case(n=3, k=0, m=4), Case(n=4, k=-2, m=2), Case(n=2, k=9, m=0)],
    dtype=lambda _: np.dtype(np.int64),
)
record(
    "_npi_diag_indices_from",
    lambda x: np.array(np.diag_indices_from(x)),
    [Case((2, 2, 2))],
    [Case((2, 3)).raising("one size")],
    dtype=lambda _: np.dtype(np.int64),
    differentiable=False,
)
for name in ("tril", "triu"):
    moving(f"_npi_{name}", getattr(np, name), [Case((2, 3, 2), k=-1), Case((3,))], [Case(()).raising("0-d")])
moving("_np_diag", np.diag, [Case((3,), k=-1), Case((2, 3), k=1), Case((2, 2), k=5)], [Case(()).raising("vector")])
moving("_np_diagflat", np.diagflat, [Case((2, 2), k=1)])
for name in ("diagonal", "trace"):
    cases = [MATRIX, Case((3, 2, 4), offset=-1, axis1=2, axis2=0), Case((2, 2), offset=3)]
    moving(f"_np_{name}", getattr(np, name), cases, [Case((2, 2), axis1=1).raising("twice")])


def with_diagonal(x, val, wrap=False):
    np.fill_diagonal(x := x.copy(), val, wrap)
    return x


moving(
    "_npi_fill_diagonal",
    with_diagonal,
    [Case((5, 2), val=(7,)), Case((7, 2), val=(7, 8), wrap=True), Case((2, 2, 2), val=(5,)), Case((2, 4), val=(5,))],
    [Case((2, 2, 3), val=(1,)).raising("one size")],
)

moving(
    "_np_moveaxis",
    np.moveaxis,
    [Case((2, 3, 4), source=(0, 1), destination=(-1, 0))],
    [Case((2, 3), source=(0, 1), destination=0).raising("length")],
)
moving("_npi_rollaxis", np.rollaxis, [Case((2, 3, 4), axis=2), Case((2, 3, 4), axis=0, start=3)])
for rank in (1, 2, 3):
    at_least = getattr(np, f"atleast_{rank}d")
    moving(f"_np_atleast_{rank}d", lambda *x, num_args, f=at_least: f(*x), [Case((), (2,), (2, 3), num_args=3)])
moving(
    "_npi_concatenate",
    lambda *x, axis=0: np.concatenate(x, axis),
    [Case((2, 3), (1, 3)), Case((2, 3), (), axis=None)],
    [Case((2, 3), (2, 2)).raising("must be equal")],
)
for name in ("vstack", "hstack", "dstack", "column_stack"):
    cases = [Case((2,), (2,)), Case((), ()), Case((2, 2), (2, 2))]
    join = getattr(np, name)
    moving(f"_npi_{name}", lambda *x, join=join: join(x), cases)
UNEQUAL = [Case((2, 3), sections=2).raising("equal parts")]
moving(
    "_npi_split",
    lambda x, axis=1, sections=0, indices=(): np.split(x, sections or indices[1:], axis),
    [
        Case((2, 4), sections=2, indices=()),
        Case((5,), indices=(0, 2, 9), axis=0),
        Case((5,), indices=(0, 3, 1), axis=0),
    ],
    UNEQUAL,
)
moving(
    "_npi_hsplit",
    lambda x, sections, indices: np.hsplit(x, sections),
    [Case(s, sections=2, indices=()) for s in ((4,), (3, 2))],
    UNEQUAL,
)
moving("_npi_tile", np.tile, [Case((2,), reps=(2, 2)), Case((2, 3), reps=0)], [Case((2,), reps=-1).raising("negative")])
moving(
    "_npi_repeats",
    np.repeat,
    [Case((3, 2), repeats=(2, 0, 1), axis=0), Case((2, 2), repeats=(2,))],
    [Case((3,), repeats=(1, 2)).raising("each of the 3")],
)
moving("_npi_flip", np.flip, [Case((2, 3), axis=None), Case((2, 3), axis=-1), Case((), axis=None)])
moving(
    "_npi_rot90", np.rot90, [Case((2, 3, 2), k=k, axes=(1, 0)) for k in (-1, 0, 1, 2)], [Case((3,)).raising("axis 1")]
)
moving(
    "_np_roll",
    np.roll,
    [Case((2, 3), shift=2), Case((2, 3), shift=(1, -4), axis=(0, 1)), Case((0, 3), shift=1, axis=(0, 1))],
    [Case((2, 3), shift=(1, 2, 3), axis=(0, 1)).raising("length")],
)
moving(
    "_npi_pad",
    np.pad,
    [
        Case((2, 3), pad_width=1, constant_values=2),
        Case((2, 3), pad_width=(1, 2), constant_values=((1, 2), (3, 4))),
        *(Case((2, 3), pad_width=((3, 0), (1, 5)), mode=mode) for mode in ("edge", "reflect", "symmetric", "wrap")),
        *(Case((3,), pad_width=(1, 2), mode=mode) for mode in ("maximum", "minimum")),
    ],
    [Case((2,), pad_width=(1, 2, 3)).raising("a pair"), Case((0,), pad_width=1, mode="edge").raising("empty")],
)


def place(start=None, stop=None, step=None, int_ind=None):
    return slice(start, stop, step) if int_ind is None else int_ind


def inserted(x, values=None, val=None, axis=None, **where):
    return np.insert(x, place(**where), val if values is None else values, axis)


moving(
    "_npi_insert_scalar",
    inserted,
    [Case((2, 3), (2,), int_ind=-1, axis=1), Case((2, 2), val=5, int_ind=4), Case((2, 3), (2, 2), int_ind=0, axis=1)],
    [Case((2,), val=1, int_ind=3).raising("out of range")],
)
moving("_npi_insert_slice", inserted, [Case((4, 2), (2, 1), start=3, step=-2, axis=0)])
moving(
    "_npi_insert_tensor",
    lambda x, values, obj, axis=None: np.insert(x, obj.astype(int), values, axis),
    [Case((3,), (4,), whole(3, 0, -1, 0)), Case((2, 2), (2, 3), whole(1), axis=1)],
)
moving(
    "_npi_delete",
    lambda x, obj=None, axis=None, **where: np.delete(x, place(**where) if obj is None else obj.astype(int), axis),
    [Case((4, 2), whole(0, -1, 0), axis=0), Case((2, 3), int_ind=-2), Case((2, 5), start=1, step=2, axis=1)],
    [Case((2,), int_ind=2).raising("out of range")],
)


def added_at(x, indices, values):
    np.add.at(x := x.copy(), tuple(indices.astype(int)), values)
    return x


def written_at(x, indices, values):
    (x := x.copy())[tuple(indices.astype(int))] = values
    return x


TOO_DEEP = [Case((2,), whole([0], [0]), ()).raising("1 to 1 axes")]
moving(
    "_npx_index_add", added_at, [Case((3, 2), whole([0, 2, 0]), (3, 1)), Case((3, 2), whole([1], [-1]), ())], TOO_DEEP
)
moving(
    "_npx_index_update", written_at, [Case((3, 2), whole([2, 0]), (2,)), Case((3, 2), whole([1], [0]), ())], TOO_DEEP
)
record(
    "_npx_constraint_check", np.all, [Case(np.ones((2, 3), bool))], dtype=lambda _: np.dtype(bool), differentiable=False
)
