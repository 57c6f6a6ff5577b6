"""Checks of optimizers and blocks against a reference."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gluonic import autograd, random
from gluonic import ndarray as nd
from gluonic.test_utils._comparison import assert_almost_equal, compare_ndarray_tuple
from gluonic.test_utils._inputs import rand_ndarray

__all__ = ["check_gluon_hybridize_consistency", "compare_optimizer", "compare_optimizer_noise_seeded"]


def _draw(shape: Any, stype: str, dtype: Any, density: float | None) -> Any:
    if stype == "default":
        return nd.array(np.random.rand(*shape), dtype=dtype)
    return rand_ndarray(shape, stype, density, dtype)


def _updated(optimizer: Any, weights: list[Any], grads: list[Any], together: bool, seed: int | None) -> list[Any]:
    """Update the weights once, and return the states."""
    indices = list(range(len(weights)))
    states = [optimizer.create_state_multi_precision(index, weight) for index, weight in enumerate(weights)]
    if seed is not None:
        random.seed(seed)
    for call in [(indices, weights, grads, states)] if together else zip(indices, weights, grads, states, strict=True):
        optimizer.update_multi_precision(*call)
    return states


def compare_optimizer(
    opt1: Any,
    opt2: Any,
    shape: Any = None,
    dtype: Any = np.float32,
    w_stype: str = "default",
    g_stype: str = "default",
    rtol: float = 1e-4,
    atol: float = 1e-5,
    compare_states: bool = True,
    ntensors: int = 1,
    *,
    shapes: Any = None,
    noise_seed: int | None = None,
) -> None:
    """Assert that one update by `opt2`, on arrays of the given storage types, equals `opt1`'s on dense copies.

    `shape`, or `shapes`, is a shape or a list of them. An optimizer gets the weights of a list in one call, except
    that with `ntensors` above 1 the reference `opt1` gets them one by one.
    """
    given = shape if shapes is None else shapes
    is_list = isinstance(given[0], list | tuple)
    weights = [_draw(each, w_stype, dtype, 1) for each in (given if is_list else [given])]
    grads = [_draw(weight.shape, g_stype, dtype, None) for weight in weights]
    dense_weights, dense_grads = ([nd.array(a.asnumpy(), dtype=dtype) for a in each] for each in (weights, grads))
    expected_states = _updated(opt1, dense_weights, dense_grads, is_list and ntensors == 1, noise_seed)
    states = _updated(opt2, weights, grads, is_list, noise_seed)
    if compare_states:
        compare_ndarray_tuple(expected_states, states, rtol, atol)
    compare_ndarray_tuple(dense_weights, weights, rtol, atol)


def compare_optimizer_noise_seeded(
    opt1: Any,
    opt2: Any,
    shapes: Any,
    dtype: Any,
    noise_seed: int,
    w_stype: str = "default",
    g_stype: str = "default",
    rtol: float = 1e-4,
    atol: float = 1e-5,
    compare_states: bool = True,
) -> None:
    """Run `compare_optimizer`, seeding the random numbers before each optimizer's update."""
    compare_optimizer(opt1, opt2, shapes, dtype, w_stype, g_stype, rtol, atol, compare_states, noise_seed=noise_seed)


def check_gluon_hybridize_consistency(
    net_builder: Callable[[], Any],
    data_l: Sequence[Any],
    numpy_func: Callable[..., Any] | None = None,
    test_grad: bool = True,
    rtol: float = 1e-4,
    atol: float = 1e-4,
) -> None:
    """Assert that hybridizing a block changes neither its output nor its inputs' gradients.

    `numpy_func` computes the expected output from NumPy copies of the inputs.
    """
    net = net_builder()
    net.initialize()

    def run() -> list[np.ndarray]:
        inputs = [data.copy() for data in data_l]
        for data in inputs if test_grad else ():
            data.attach_grad()
        with autograd.record() if test_grad else autograd.pause():
            output = net(*inputs)
        if test_grad:
            output.backward()
        return [output.asnumpy(), *(data.grad.asnumpy() for data in inputs if test_grad)]

    plain = run()
    net.hybridize()
    for expected, got in zip(plain, run(), strict=True):
        assert_almost_equal(expected, got, rtol, atol, ("imperative", "hybridized"), use_broadcast=False)
    if numpy_func is not None:
        assert_almost_equal(plain[0], numpy_func(*(data.asnumpy() for data in data_l)), rtol, atol, ("block", "NumPy"))
