"""The operator benchmark: the most used operators, each at a small and a realistic size, forward and backward."""

from collections.abc import Callable
from typing import Any, NamedTuple

Shapes = tuple[tuple[int, ...], ...]
SIZES = ("small", "large")


class Entry(NamedTuple):
    """Each form takes its library's module (`nd` or `torch`), then the inputs, and last any vector of indices."""

    small: Shapes
    large: Shapes
    in_mxnet: Callable[..., Any]
    in_torch: Callable[..., Any]
    has_gradient: bool = True
    indices_below: int = 0  # there is an index for each row of the first input


ONE = ((8, 32),), ((1024, 1024),)
TWO = ((8, 32),) * 2, ((1024, 1024),) * 2
STRETCHED = ((8, 32), (1, 32)), ((1024, 1024), (1, 1024))
ROW = ((1, 8),), ((1, 131072),)
IMAGES = ((1, 8, 8, 8),), ((16, 64, 28, 28),)
SCALED = ((8, 32), (32,), (32,)), ((1024, 1024), (1024,), (1024,))


def alike(name: str, shapes: tuple[Shapes, Shapes] = ONE, in_torch: str = "", has_gradient: bool = True) -> Entry:
    return Entry(
        *shapes, lambda nd, *x: getattr(nd, name)(*x), lambda t, *x: getattr(t, in_torch or name)(*x), has_gradient
    )


def both(function: Callable[..., Any], shapes: tuple[Shapes, Shapes] = ONE) -> Entry:
    return Entry(*shapes, function, function)


def batch_norm(nd: Any, x: Any, gamma: Any, beta: Any) -> Any:
    return nd.BatchNorm(x, gamma, beta, gamma.detach().copy(), gamma.detach().copy(), fix_gamma=False)


OPERATORS = {
    **{name: alike(name) for name in ("log", "exp", "abs", "sqrt", "square", "sigmoid", "relu", "tanh")},
    "zeros_like": alike("zeros_like", has_gradient=False),
    "elemwise_add": alike("elemwise_add", TWO, "add"),
    "maximum": alike("maximum", TWO),
    "broadcast_add": alike("broadcast_add", STRETCHED, "add"),
    "broadcast_mul": alike("broadcast_mul", STRETCHED, "mul"),
    "broadcast_div": alike("broadcast_div", STRETCHED, "div"),
    "broadcast_lesser": alike("broadcast_lesser", STRETCHED, "lt", has_gradient=False),
    "mul_scalar": both(lambda _, x: x * 0.5),
    "power_scalar": both(lambda _, x: x**1.5),
    "clip": both(lambda _, x: x.clip(0.25, 0.75)),
    "reshape": both(lambda _, x: x.reshape((-1, 16))),
    "sum": both(lambda _, x: x.sum(1)),
    "mean": both(lambda _, x: x.mean(0)),
    "max": Entry(*ONE, lambda _, x: x.max(1), lambda _, x: x.amax(1)),
    "argmax": both(lambda _, x: x.argmax(1))._replace(has_gradient=False),
    "argsort": alike("argsort", has_gradient=False),
    "topk": Entry(*ONE, lambda nd, x: nd.topk(x, k=5, ret_typ="value"), lambda t, x: t.topk(x, 5)[0]),
    "cast": Entry(*ONE, lambda _, x: x.astype("float16"), lambda _, x: x.half()),
    "where": Entry(*TWO, lambda nd, x, y: nd.where(x > y, x, y), lambda t, x, y: t.where(x > y, x, y)),
    "concat": Entry(*TWO, lambda nd, *x: nd.concat(*x, dim=1), lambda t, *x: t.cat(x, 1)),
    "stack": Entry(*TWO, lambda nd, *x: nd.stack(*x), lambda t, *x: t.stack(x)),
    "slice_axis": Entry(*ONE, lambda _, x: x.slice_axis(1, 4, -4), lambda _, x: x[:, 4:-4].contiguous()),
    "transpose": Entry(*ONE, lambda _, x: x.T, lambda _, x: x.T.contiguous()),
    "tile": both(lambda _, x: x.tile((8, 1)), ROW),
    "take": Entry(*ONE, lambda nd, *x: nd.take(*x), lambda t, x, rows: t.index_select(x, 0, rows), indices_below=8),
    "pick": Entry(*ONE, lambda nd, *x: nd.pick(*x), lambda _, x, at: x.gather(1, at[:, None]), indices_below=8),
    "softmax": Entry(*ONE, lambda nd, x: nd.softmax(x), lambda t, x: t.softmax(x, -1)),
    "log_softmax": Entry(*ONE, lambda nd, x: nd.log_softmax(x), lambda t, x: t.log_softmax(x, -1)),
    "Dropout": Entry(*ONE, lambda nd, x: nd.Dropout(x), lambda t, x: t.dropout(x, 0.5, True)),
    "batch_dot": alike("batch_dot", (((2, 8, 8),) * 2, ((32, 128, 64), (32, 64, 128))), "bmm"),
    "FullyConnected": Entry(
        ((8, 32), (16, 32), (16,)),
        ((128, 1024), (1024, 1024), (1024,)),
        lambda nd, x, w, b: nd.FullyConnected(x, w, b, num_hidden=len(w)),
        lambda t, *x: t.nn.functional.linear(*x),
    ),
    "Convolution": Entry(
        (*IMAGES[0], (8, 8, 3, 3)),
        (*IMAGES[1], (64, 64, 3, 3)),
        lambda nd, x, w: nd.Convolution(x, w, kernel=(3, 3), pad=(1, 1), num_filter=len(w), no_bias=True),
        lambda t, x, w: t.conv2d(x, w, padding=1),
    ),
    "Pooling": Entry(
        *IMAGES, lambda nd, x: nd.Pooling(x, kernel=(2, 2), stride=(2, 2)), lambda t, x: t.max_pool2d(x, 2)
    ),
    "BatchNorm": Entry(
        (*IMAGES[0], (8,), (8,)),
        (*IMAGES[1], (64,), (64,)),
        batch_norm,
        lambda t, x, g, b: t.nn.functional.batch_norm(x, g.detach().clone(), g.detach().clone(), g, b, training=True),
    ),
    "LayerNorm": Entry(*SCALED, lambda nd, *x: nd.LayerNorm(*x), lambda t, x, g, b: t.layer_norm(x, g.shape, g, b)),
}


def parse(workload: str) -> tuple[Entry, Shapes] | None:
    """Read a workload's name such as `exp/small`."""
    name, _, size = workload.partition("/")
    return (OPERATORS[name], getattr(OPERATORS[name], size)) if size else None
