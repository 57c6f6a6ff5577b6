"""Checks of a symbol's outputs and gradients.

A `location` gives the arguments: a list in the order of `list_arguments`, or a dict. Host data becomes arrays of
`dtype`, or keeps its own dtype if that is 'asnumpy'.
"""

import json
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from gluonic import ndarray as nd
from gluonic._base.context import Context, current_context
from gluonic.ndarray import NDArray
from gluonic.test_utils._comparison import assert_almost_equal, default_numeric_eps, on_host

__all__ = [
    "check_consistency",
    "check_numeric_gradient",
    "check_speed",
    "check_symbolic_backward",
    "check_symbolic_forward",
    "numeric_grad",
    "same_symbol_structure",
    "simple_forward",
]

Arrays = dict[str, Any]


def _named(names: Sequence[str], given: Any) -> dict[str, Any]:
    if given is None or isinstance(given, str):
        return {} if given is None else dict.fromkeys(names, given)
    return dict(given) if isinstance(given, Mapping) else dict(zip(names, given, strict=False))


def _as_array(data: Any, ctx: Context | None, dtype: Any) -> NDArray:
    if isinstance(data, NDArray):
        return data.as_nd_ndarray().as_in_context(ctx or data.context)
    return nd.array(data, ctx, np.asarray(data).dtype if isinstance(dtype, str) and dtype == "asnumpy" else dtype)


def _arrays(names: Sequence[str], given: Any, ctx: Context | None, dtype: Any) -> Arrays:
    named = _named(names, given)
    if given is not None and set(named) != set(names):
        raise ValueError(f"The symbol needs the arrays {list(names)}, but got {list(named)}.")
    return {name: _as_array(data, ctx, dtype) for name, data in named.items()}


def _bind(
    sym: Any, ctx: Context | None, args: Arrays, aux_states: Any, dtype: Any, requests: Any = None, stypes: Any = None
) -> tuple[Any, Arrays]:
    """Return an executor and its gradients. These start as noise, which shows whether they are written or added to."""
    requests, stypes = _named(sym.list_arguments(), requests), _named(sym.list_arguments(), stypes)
    grads = {}
    for name in requests:
        noise = nd.array(np.random.normal(0, 0.01, args[name].shape), ctx, args[name].dtype)
        grads[name] = noise if stypes.get(name) in (None, "default") else noise.tostype(stypes[name])
    states = _arrays(sym.list_auxiliary_states(), aux_states, ctx, dtype)
    executor = sym.as_nd_ndarray().bind(
        ctx or current_context(), args, args_grad=grads or None, grad_req=requests or "null", aux_states=states or None
    )
    return executor, grads


def _check_gradients(
    grads: Arrays, before: Arrays, requests: Mapping[str, str], expected: Arrays, **tolerances: Any
) -> None:
    for name, wanted in expected.items():
        request = requests.get(name, "null")
        if name in grads:
            got = grads[name].asnumpy() - before[name] if request == "add" else grads[name]
            labels = f"expected gradient of {name}", "computed"
            assert_almost_equal(before[name] if request == "null" else wanted, got, names=labels, **tolerances)


def simple_forward(sym: Any, ctx: Context | None = None, is_train: bool = False, **inputs: Any) -> Any:
    """Run a symbol on host data, and return a NumPy array, or a list for several outputs."""
    executor, _ = _bind(sym, ctx, _arrays(sym.list_arguments(), inputs, ctx, np.float32), None, np.float32)
    outputs = [output.asnumpy() for output in executor.forward(is_train=is_train)]
    return outputs[0] if len(outputs) == 1 else outputs


def check_symbolic_forward(
    sym: Any,
    location: Any,
    expected: Any,
    rtol: Any = None,
    atol: Any = None,
    aux_states: Any = None,
    ctx: Context | None = None,
    equal_nan: bool = False,
    dtype: Any = np.float32,
) -> list[NDArray]:
    """Assert that the outputs, in prediction mode, are those `expected`: a list or a dict. Return them."""
    executor, _ = _bind(sym, ctx, _arrays(sym.list_arguments(), location, ctx, dtype), aux_states, dtype)
    outputs, names = executor.forward(is_train=False), sym.list_outputs()
    wanted = [expected[name] for name in names] if isinstance(expected, Mapping) else expected
    for name, reference, output in zip(names, wanted, outputs, strict=False):
        assert_almost_equal(reference, output, rtol, atol, (f"expected {name}", "computed"), equal_nan)
    return outputs


def check_symbolic_backward(
    sym: Any,
    location: Any,
    out_grads: Any,
    expected: Any,
    rtol: Any = None,
    atol: Any = None,
    aux_states: Any = None,
    grad_req: Any = "write",
    ctx: Context | None = None,
    grad_stypes: Any = None,
    equal_nan: bool = False,
    dtype: Any = np.float32,
) -> Arrays:
    """Assert that the outputs' gradients `out_grads` lead to the arguments' gradients `expected`. Return these."""
    names = sym.list_arguments()
    expected, given = _named(names, expected), _named(names, grad_req)
    requests = {name: given.get(name, "null") for name in expected}
    executor, grads = _bind(sym, ctx, _arrays(names, location, ctx, dtype), aux_states, dtype, requests, grad_stypes)
    before = {name: grad.asnumpy() for name, grad in grads.items()}
    executor.forward(is_train=True)
    if isinstance(out_grads, Mapping):
        out_grads = [out_grads[name] for name in sym.list_outputs()]
    if isinstance(out_grads, list | tuple):
        out_grads = [_as_array(grad, ctx, dtype) for grad in out_grads][: len(executor.outputs)]
    executor.backward(out_grads)
    _check_gradients(grads, before, requests, expected, rtol=rtol, atol=atol, equal_nan=equal_nan)
    return grads


def _differences(
    executor: Any, names: Sequence[str], eps: float, is_train: bool, weigh: Callable[[list[np.ndarray]], float]
) -> dict[str, np.ndarray]:
    """Differentiate `weigh(outputs)`, which is linear, by central differences at the executor's arguments."""
    states = {name: state.copy() for name, state in executor.aux_dict.items()}

    def outputs_at(argument: NDArray, point: np.ndarray) -> list[np.ndarray]:
        nd.array(point, dtype=point.dtype).copyto(argument)
        for name, state in states.items():
            state.copyto(executor.aux_dict[name])
        return [output.asnumpy().astype(float) for output in executor.forward(is_train=is_train)]

    gradients = {}
    for name in names:
        argument = executor.arg_dict[name]
        point = argument.asnumpy()
        gradients[name] = np.zeros(point.shape)
        for index in np.ndindex(point.shape) if point.dtype.kind not in "biu" else ():
            centre = point[index]
            point[index] = centre + eps / 2
            high, above = float(point[index]), outputs_at(argument, point)
            point[index] = centre - eps / 2
            low, below = float(point[index]), outputs_at(argument, point)
            point[index] = centre
            # The step is taken after rounding, which may have changed it.
            gradients[name][index] = weigh([a - b for a, b in zip(above, below, strict=True)]) / (high - low or eps)
        outputs_at(argument, point)
    return gradients


def numeric_grad(
    executor: Any,
    location: Mapping[str, Any],
    aux_states: Mapping[str, Any] | None = None,
    eps: float = 1e-4,
    use_forward_train: bool = True,
    dtype: Any = np.float32,
) -> dict[str, np.ndarray]:
    """Return the gradients of the sum of an executor's first output, by central differences `eps` wide."""
    for arrays, values in ((executor.arg_dict, location), (executor.aux_dict, aux_states or {})):
        for name, value in values.items():
            _as_array(value, None, "asnumpy").copyto(arrays[name])
    gradients = _differences(executor, list(location), eps, use_forward_train, lambda outputs: outputs[0].sum())
    return {name: gradient.astype(dtype) for name, gradient in gradients.items()}


def check_numeric_gradient(
    sym: Any,
    location: Any,
    aux_states: Any = None,
    numeric_eps: float | None = None,
    rtol: Any = None,
    atol: Any = None,
    grad_nodes: Any = None,
    use_forward_train: bool = True,
    ctx: Context | None = None,
    grad_stype_dict: Mapping[str, str] | None = None,
    dtype: Any = np.float32,
) -> None:
    """Assert that `backward` agrees with finite differences of a randomly weighted sum of the outputs.

    `grad_nodes` lists the arguments to check, by default all, or maps them to their `grad_req`.
    """
    names = sym.list_arguments()
    args = {name: array.copy() for name, array in _arrays(names, location, ctx, dtype).items()}
    chosen = names if grad_nodes is None else grad_nodes
    requests = dict(chosen) if isinstance(chosen, Mapping) else dict.fromkeys(chosen, "write")
    executor, grads = _bind(sym, ctx, args, aux_states, dtype, requests, grad_stype_dict)
    before = {name: grad.asnumpy() for name, grad in grads.items()}
    outputs = executor.forward(is_train=True)
    weights = [np.random.uniform(0.1, 1.1, output.shape).astype(output.dtype) for output in outputs]
    executor.backward([_as_array(weight, ctx, "asnumpy") for weight in weights])

    def weigh(outputs: list[np.ndarray]) -> float:
        return sum((output * weight).sum() for output, weight in zip(outputs, weights, strict=True))

    steps = default_numeric_eps()
    eps = numeric_eps or max(steps.get(np.dtype(array.dtype), 0) for array in (*outputs, *args.values()))
    varied = [name for name, request in requests.items() if request != "null"]
    numeric = _differences(executor, varied, eps, use_forward_train, weigh)
    _check_gradients(grads, before, requests, {name: numeric.get(name) for name in requests}, rtol=rtol, atol=atol)


def check_consistency(
    sym: Any,
    ctx_list: Sequence[Mapping[str, Any]],
    scale: float = 1.0,
    grad_req: Any = "write",
    arg_params: Mapping[str, Any] | None = None,
    aux_params: Mapping[str, Any] | None = None,
    rtol: Any = None,
    atol: Any = None,
    raise_on_err: bool = True,
    ground_truth: Mapping[str, Any] | None = None,
    equal_nan: bool = False,
    use_uniform: bool = False,
    rand_type: Any = np.float64,
) -> Arrays:
    """Assert that a symbol, or each of a list, gives the same outputs and gradients under several bindings.

    An item of `ctx_list` holds the keywords of `simple_bind`. Results are compared with `ground_truth`, by default
    those of the most precise binding, which is returned. Without `raise_on_err`, differences are printed instead.
    """
    symbols = sym if isinstance(sym, list | tuple) else [sym] * len(ctx_list)
    executors = [each.simple_bind(grad_req=grad_req, **how) for each, how in zip(symbols, ctx_list, strict=True)]
    values = {**dict.fromkeys(executors[0].aux_dict, 0), **(aux_params or {}), **(arg_params or {})}
    for name, array in executors[0].arg_dict.items():
        drawn = np.random.uniform(-0.92, 0.92, array.shape) if use_uniform else np.random.normal(size=array.shape)
        values.setdefault(name, (scale * drawn).astype(rand_type))
    for executor in executors:
        for name, array in {**executor.arg_dict, **executor.aux_dict}.items():
            nd.array(np.broadcast_to(on_host(values[name]), array.shape), dtype=array.dtype).copyto(array)

    def results_of(executor: Any, is_train: bool) -> Arrays:
        outputs = executor.forward(is_train=is_train)
        results = {name: output.copy() for name, output in zip(symbols[0].list_outputs(), outputs, strict=True)}
        if is_train:
            executor.backward(outputs)
            results.update({name: grad for name, grad in executor.grad_dict.items() if grad is not None})
        return results

    for is_train in (False,) if grad_req == "null" else (False, True):
        results = [results_of(executor, is_train) for executor in executors]
        truth = ground_truth or max(results, key=lambda each: np.dtype(next(iter(each.values())).dtype).itemsize)
        for number, result in enumerate(results):
            for name in result.keys() & truth.keys():
                try:
                    labels = f"{name} of binding {number}", "expected"
                    assert_almost_equal(result[name], truth[name], rtol, atol, labels, equal_nan)
                except AssertionError as error:
                    if raise_on_err:
                        raise
                    print(error)
    return dict(truth)


def check_speed(
    sym: Any,
    location: Mapping[str, Any] | None = None,
    ctx: Context | None = None,
    N: int = 20,
    grad_req: Any = None,
    typ: str = "whole",
    **kwargs: Any,
) -> float:
    """Return the mean seconds of `N` passes: 'forward', or 'whole' with backward. Give `location`, or shapes."""
    if typ not in ("whole", "forward"):
        raise ValueError(f"typ must be 'whole' or 'forward', not {typ!r}.")
    shapes = {name: value.shape for name, value in (location or {}).items()}
    executor = sym.simple_bind(ctx or current_context(), grad_req=grad_req or "write", **shapes, **kwargs)
    for name, array in executor.arg_dict.items():
        _as_array((location or {}).get(name, np.random.normal(size=array.shape)), ctx, array.dtype).copyto(array)

    def seconds_for(count: int) -> float:
        start = time.perf_counter()
        for _ in range(count):
            outputs = executor.forward(is_train=typ == "whole")
            if typ == "whole":
                executor.backward(outputs)
        nd.waitall()
        return time.perf_counter() - start

    seconds_for(1)  # compiles
    return seconds_for(N) / N


def same_symbol_structure(sym1: Any, sym2: Any) -> bool:
    """Return whether two symbols apply the same operators in the same order."""
    first, second = ([node["op"] for node in json.loads(sym.tojson())["nodes"]] for sym in (sym1, sym2))
    return first == second
