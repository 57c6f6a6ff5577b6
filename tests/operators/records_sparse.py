"""The dense meaning of the sparse operators. `tests/core/test_sparse.py` compares their sparse forms with it."""

import numpy as np
from record import Case, ints, record


def retain(data, indices):
    return data * np.isin(np.arange(len(data)), indices)[:, None]


def adagrad(weight, grad, history, lr, epsilon=1e-7, rescale_grad=1, clip_gradient=np.inf):
    grad = np.clip(grad * rescale_grad, -clip_gradient, clip_gradient)
    return weight - lr * grad / np.sqrt(history + grad**2 + epsilon), history + grad**2


record(
    "cast_storage",
    lambda data, stype: data,
    [Case((2, 3), stype="default")],
    [Case((2, 3), stype="coo").raising("one of")],
)
record("_sparse_retain", retain, [Case((4, 3), ints(3, 1))], integers=True)
record(
    "_contrib_getnnz",
    lambda data, axis=None: np.atleast_1d(np.count_nonzero(data, axis)),
    [Case((3, 4)), Case((3, 4), axis=1)],
    differentiable=False,
    dtype=lambda dtype: np.dtype(np.int64),
)
record(
    "_contrib_SparseEmbedding",
    lambda data, weight, **attrs: weight[np.clip(data.astype(int), 0, 4)],
    [Case(ints(4, 0, 4, 9), (5, 3), input_dim=5, output_dim=3)],
    [Case(ints(0), (5, 3), input_dim=6, output_dim=3).raising("input_dim")],
)
record(
    "_contrib_edge_id",
    lambda data, u, v: [[data[int(i), int(j)] if i < 2 and j < 3 else -1 for i, j in zip(u, v, strict=True)]],
    [Case((2, 3), ints(0, 1, 2, 0), ints(2, 0, 0, 3))],
    [Case((2, 3), ints(0), ints(0, 1)).raising("v has shape")],
    differentiable=False,
)
record("_scatter_plus_scalar", lambda data, scalar: data + scalar, [Case((2, 3), scalar=2)])
record("_scatter_minus_scalar", lambda data, scalar: data - scalar, [Case((2, 3), scalar=2)])
record("_scatter_elemwise_div", np.divide, [Case((2, 3), (2, 3))], domain=(1, 2))
record(
    "_sparse_adagrad_update",
    adagrad,
    [Case((2, 3), (2, 3), (2, 3), lr=0.1, epsilon=0.5, rescale_grad=2, clip_gradient=3)],
    [Case((2,), (2,), (2,), lr=0.1, wd=0.1).raising("weight decay")],
    domain=(1, 2),
    differentiable=False,
    states=(2,),
)
