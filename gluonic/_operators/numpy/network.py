"""`npx`: the operators that only it has, and the network operators under 2.0's parameters as well as 1.9.1's."""

import inspect
from collections.abc import Callable
from typing import Any

from gluonic import _primitives as p
from gluonic._base import dtypes
from gluonic._base.signatures import show_parameters
from gluonic._operators.binary import is_number
from gluonic._operators.binding import NP, Family
from gluonic._operators.coordinates import out_of_range, rows_at
from gluonic._operators.helpers import require
from gluonic._operators.registry import OPERATORS, front_end, operator
from gluonic._primitives import Value, f, variates
from gluonic._primitives.steering import custom_gradient


def _addressed(a: Value, ind: Value, val: Value) -> tuple[Value, Value, Value]:
    """Return `a` as a matrix, the rows that the coordinates name, and a row of `val` for each."""
    require(ind.ndim <= 2, f"ind {ind.shape} must have a row of coordinates for each axis that it indexes.")
    coordinates = ind if ind.ndim == 2 else ind.reshape(1, ind.size)
    rows, selected = rows_at(coordinates, a.shape)
    return a.as_matrix(coordinates.shape[0]), rows, val.astype(a.dtype).broadcast_to(selected).as_matrix(1)


@operator("_npx_index_add", precision="widest")
def index_add(a: Value, ind: Value, val: Value) -> Value:
    """Return `a`, with `val` added at `a[ind[0], ind[1], ...]`, once for each time that a place is named."""
    matrix, rows, updates = _addressed(a, ind, val)
    wide, failure = dtypes.working(a.dtype), out_of_range("index_add", a.shape)
    totals = p.scatter_add(updates.astype(wide), rows, axis=0, size=matrix.shape[0], failure=failure)
    return (matrix.astype(wide) + totals).astype(a.dtype).reshape(*a.shape)


def _gradient_of_each_write(grad: Value, result: Value, updates: Value, rows: Value) -> Value:
    return p.gather(grad, rows, axis=0, failure="index_update: an index is out of range.")


@operator("_npx_index_update", precision="widest")
def index_update(a: Value, ind: Value, val: Value) -> Value:
    """Return `a`, with `val` at `a[ind[0], ind[1], ...]`. The last write to a place wins, but all get gradients."""
    matrix, rows, updates = _addressed(a, ind, val)
    failure = out_of_range("index_update", a.shape)
    written = p.scatter_set(p.stop_gradient(matrix), p.stop_gradient(updates), rows, axis=0, failure=failure)
    blank, marks = (p.full((count, 1), mark, dtypes.bool_) for mark, count in enumerate((matrix.shape[0], rows.size)))
    is_written = p.scatter_set(blank, marks, rows, axis=0, failure=failure)
    new = custom_gradient(written, updates, rows, rule=_gradient_of_each_write)
    return f.where(is_written, new, matrix).reshape(*a.shape)


@operator("_npx_constraint_check")
def check_constraint(input: Value, *, msg: str = "Constraint violated.") -> Value:
    """Return True. Unless all elements are true, reading what is computed from it raises a ValueError with `msg`."""
    return variates.all_hold(input.astype(dtypes.bool_), failure=msg)


def _accept_both(name: str, order: str = "", is_2: Callable[..., bool] = lambda *args: False, **synonyms: str) -> None:
    """Publish an operator with 2.0's `synonyms` for its parameters, and their `order` if `is_2(*args)` tells of it."""
    spelling, positions = f"_npx_{name}", order.split()

    def function(family: Family, *args: Any, **kwargs: Any) -> Any:
        if is_2(*args):
            return family[spelling](**dict(zip(positions[: len(args)], args, strict=True)), **kwargs)
        return family[spelling](*args, **{synonyms.get(key, key): value for key, value in kwargs.items()})

    function.__name__ = function.__qualname__ = name
    shown = inspect.signature(NP[spelling]).parameters.values()
    show_parameters(function, ("family",), {x.name: x.default for x in shown if x.kind is x.POSITIONAL_OR_KEYWORD})
    function.__doc__ = OPERATORS[spelling].body.__doc__
    front_end(f"npx.{name}")(function)


_accept_both("arange_like", "data start step repeat ctx axis", lambda *args: len(args) > 4)
_accept_both("batch_dot", a="lhs", b="rhs")
_accept_both("batch_norm", x="data", running_mean="moving_mean", running_var="moving_var")
_accept_both("constraint_check", x="input")
_accept_both("one_hot", data="indices")
_accept_both("pick", "data index axis mode keepdims", lambda *args: len(args) > 3 and isinstance(args[3], str))
_accept_both(
    "pooling",
    "data kernel stride pad pool_type pooling_convention global_pool cudnn_off p_value count_include_pad layout",
    lambda *args: len(args) > 2 and not isinstance(args[2], str),
)
_accept_both(
    "rnn",
    "data parameters state state_cell sequence_length mode state_size num_layers bidirectional state_outputs p "
    "use_sequence_length projection_size lstm_state_clip_min lstm_state_clip_max lstm_state_clip_nan",
    lambda *args: len(args) > 5 and isinstance(args[5], str),
)


@front_end("npx.fully_connected")
def fully_connected(
    family: Family,
    x: Any = None,
    weight: Any = None,
    bias: Any = None,
    num_hidden: int | None = None,
    no_bias: bool | None = None,
    flatten: bool = True,
    *,
    data: Any = None,
    **options: Any,
) -> Any:
    """Return `x @ weight.T`, plus any bias, on all axes after the first or without `flatten` the last."""
    units = weight.shape[0] if num_hidden is None and weight is not None else num_hidden
    return family["_npx_fully_connected"](data if x is None else x, weight, bias, units, no_bias, flatten, **options)


@front_end("npx.embedding")
def embedding(
    family: Family,
    data: Any = None,
    weight: Any = None,
    input_dim: int | None = None,
    output_dim: int | None = None,
    dtype: Any = None,
    sparse_grad: bool = False,
    **options: Any,
) -> Any:
    """Look up a row of `weight` for each index. Indices out of range are clipped."""
    if weight is not None and None in (input_dim, output_dim):
        input_dim, output_dim = input_dim or weight.shape[0], output_dim or weight.shape[-1]
    return family["_npx_embedding"](data, weight, input_dim, output_dim, dtype, sparse_grad, **options)


@front_end("npx.group_norm")
def group_norm(
    family: Family,
    data: Any,
    gamma: Any,
    beta: Any,
    num_groups: int = 1,
    eps: float = 1e-3,
    output_mean_var: bool = False,
    **options: Any,
) -> Any:
    """Normalize each sample's groups of channels, then scale and shift."""
    return family["_npx_group_norm"](
        data, gamma, beta, num_groups=num_groups, eps=eps, output_mean_var=output_mean_var, **options
    )


def _in_either_order(use_length: Any, dtype: Any) -> tuple[Any, Any]:
    """1.9.1 has `dtype` before `use_length`."""
    is_swapped = isinstance(dtype, bool) or not (use_length is None or isinstance(use_length, int))
    return (dtype, use_length) if is_swapped else (use_length, dtype)


@front_end("npx.softmax")
def softmax(
    family: Family,
    data: Any = None,
    length: Any = None,
    axis: int = -1,
    temperature: float | None = None,
    use_length: Any = None,
    dtype: Any = None,
    **options: Any,
) -> Any:
    """Turn scores along an axis into probabilities. Those past each `length` get 0."""
    use_length, dtype = _in_either_order(use_length, dtype)
    use_length = length is not None if use_length is None else use_length
    return family["_npx_softmax"](data, length, axis, temperature, dtype, use_length, **options)


@front_end("npx.log_softmax")
def log_softmax(
    family: Family,
    data: Any = None,
    axis: int = -1,
    length: Any = None,
    temperature: float | None = None,
    use_length: bool | None = None,
    dtype: Any = None,
    **options: Any,
) -> Any:
    """Turn scores along an axis into the logarithms of probabilities. Those past each `length` get -inf."""
    if is_number(length):  # 1.9.1 has no length: `temperature` and `dtype` come a place earlier
        length, temperature, dtype = None, length, dtype if temperature is None else temperature
    if length is None:
        return family["_npx_log_softmax"](data, axis, temperature, dtype, bool(use_length), **options)
    require(use_length is not False, "log_softmax: length is given, but use_length is False.")
    turns = family["_np_cumsum"](family["_npi_full_like"](data, 1, dtypes.int64), axis=axis)
    mask = turns <= family["expand_dims"](length, axis)
    scores = data if dtype is None else family["cast"](data, dtype)
    return family["_npx_masked_log_softmax"](scores, mask, axis, temperature, **options)
