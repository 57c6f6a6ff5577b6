"""Every pair of dtypes in the arithmetic operators: forward and backward, hybridized and not."""

import numpy as onp
import pytest
from drawing import DTYPES, FLOATS, epsilon, hybridized, promoted

from gluonic import autograd, np
from gluonic._base.dtypes import bool_, float32, float64, working

SHAPES = [((3, 2), (3, 1)), ((), (2, 3)), ((2, 1, 4), (3, 1)), ((5,), (5,)), ((40, 2), ()), ((0, 2), (1, 2))]
# The value, then the derivatives by x and by y.
FUNCTIONS = {
    "add": lambda x, y: (x + y, 1, 1),
    "subtract": lambda x, y: (x - y, 1, -1),
    "multiply": lambda x, y: (x * y, y, x),
    "divide": lambda x, y: (x / y, 1 / y, -x / y**2),
    "mod": lambda x, y: (x % y, 1, -(x // y)),
    "power": lambda x, y: (x**y, y * x ** (y - 1), x**y * onp.log(x)),
}


def drawn(rng, shape, dtype):
    """Operands from 1 to 4, on which every function is defined and no gradient overflows float16."""
    return onp.ones(shape, bool_) if dtype == bool_ else onp.asarray(rng.uniform(1, 4, shape)).astype(dtype)


def run(function, operands, head):
    with autograd.record():
        result = function(*operands)
    variables = [operand for operand in operands if operand.dtype in FLOATS]
    if variables:
        result.backward(head)
    return [result.asnumpy(), *(variable.grad.asnumpy() for variable in variables)]


def summed_to(terms, shape):
    """Sum over the axes that broadcasting stretched. The first axis runs over the seeds."""
    stretched = tuple(axis for axis, size in enumerate(shape) if size != terms.shape[axis])
    return terms.sum(stretched, keepdims=True)


def check_values(name, x, y, head, found, dtype):
    """Compare with float64 arithmetic on the converted operands."""
    result, *gradients = found
    common = promoted(x.dtype, y.dtype)
    wide = float64 if dtype in FLOATS else working(common)
    exact, *slopes = FUNCTIONS[name](x.astype(common).astype(wide), y.astype(common).astype(wide))
    assert (result.dtype, result.shape) == (dtype, exact.shape)
    if dtype not in FLOATS:
        onp.testing.assert_array_equal(result, exact.astype(dtype))
        return
    # One rounding to the result's dtype. power has a unit of its own in the dtype that it computes in.
    error = abs(result.astype(float64) - exact)
    assert (error <= (epsilon(dtype) / 2 + epsilon(working(dtype))) * abs(exact)).all()
    variables = [(operand, slope) for operand, slope in zip((x, y), slopes, strict=True) if operand.dtype in FLOATS]
    for (operand, slope), gradient in zip(variables, gradients, strict=True):
        terms = head.astype(float64) * slope
        wanted, size = summed_to(terms, operand.shape), summed_to(abs(terms), operand.shape)
        # A few roundings for each term and the sum, in float32 at least; then one to the operand's dtype.
        allowed = 8 * epsilon(working(dtype)) * size + epsilon(operand.dtype) / 2 * abs(wanted)
        allowed += float(np.finfo(operand.dtype).tiny) * epsilon(operand.dtype)
        assert gradient.dtype == operand.dtype
        assert (abs(gradient.reshape(operand.shape).astype(float64) - wanted) <= allowed).all()


def check_seeds(left, right, seeds, shapes):
    """Run each seed on its own, and then check all the results at once."""
    shape = onp.broadcast_shapes(*shapes)
    common = promoted(left, right)
    cases = []
    for seed in seeds:
        rng = onp.random.default_rng([seed, DTYPES.index(left), DTYPES.index(right)])
        hosts = drawn(rng, shapes[0], left), drawn(rng, shapes[1], right), drawn(rng, shape, common)
        *operands, head = (np.array(host, dtype=host.dtype) for host in hosts)
        for operand in operands:
            operand.attach_grad()
        cases.append((hosts, operands, head))
    stacks = [onp.stack(column) for column in zip(*(hosts for hosts, _, _ in cases), strict=True)]
    x, y, heads = (a.reshape(len(a), *(1,) * (len(shape) + 1 - a.ndim), *a.shape[1:]) for a in stacks)
    for name in FUNCTIONS:
        block = hybridized(lambda np, a, b, name=name: getattr(np, name)(a, b))
        plain, traced = (
            [onp.stack(column) for column in zip(*(run(function, *case[1:]) for case in cases), strict=True)]
            for function in (getattr(np, name), block)
        )
        assert [a.tobytes() for a in plain] == [a.tobytes() for a in traced], name
        with onp.errstate(all="ignore"):
            check_values(name, x, y, heads, plain, float32 if name == "divide" and common not in FLOATS else common)


@pytest.mark.parametrize("left", DTYPES, ids=str)
def test_a_few_seeds(left, seed):
    for turn, right in enumerate(DTYPES):
        check_seeds(left, right, range(seed, seed + 3), SHAPES[(seed + turn + DTYPES.index(left)) % len(SHAPES)])


@pytest.mark.full
@pytest.mark.parametrize("left", DTYPES, ids=str)
def test_two_thousand_seeds(left, seed):
    for right in DTYPES:
        for turn, shapes in enumerate(SHAPES):
            check_seeds(left, right, range(seed + turn, seed + 2000, len(SHAPES)), shapes)


@pytest.mark.parametrize("left", DTYPES, ids=str)
def test_one_table_serves_where_concatenate_and_products(left):
    for right in DTYPES:
        x, y = np.ones((2, 2), left), np.ones((2, 2), right)
        results = np.where(x, x, y), np.concatenate([x, y]), x @ y, np.dot(x, y), x.as_nd_ndarray() + y.as_nd_ndarray()
        assert {onp.dtype(result.dtype) for result in results} == {promoted(left, right)}
