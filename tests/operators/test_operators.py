"""The generic checks, which every operator's record drives."""

import importlib
import inspect
from pathlib import Path

import numpy as np
import pytest
from record import RECORDS

import gluonic as mx
from gluonic import autograd, gluon, nd, sym
from gluonic._backends.schedule import Schedule
from gluonic._base import dtypes
from gluonic._ext.array import Array
from gluonic._operators.binding import ND
from gluonic._operators.registry import OPERATORS
from gluonic._primitives import Primitive, factorizations, fourier, spectra
from gluonic.symbol.symbol import SYM

for path in sorted(Path(__file__).parent.glob("records_*.py")):
    importlib.import_module(path.stem)

# A result is rounded once, from arithmetic on a few dozen terms in float32 or float64.
TOLERANCES = {dtypes.float64: 1e-12, dtypes.float32: 1e-5, dtypes.float16: 2.0**-10, dtypes.bfloat16: 2.0**-7}
LAPACK_AND_FFT = {
    x for module in (factorizations, fourier, spectra) for x in vars(module).values() if isinstance(x, Primitive)
}


def each(condition=lambda record: True):
    chosen = [record for record in RECORDS.values() if condition(record)]
    return pytest.mark.parametrize("record", chosen, ids=[record.name for record in chosen])


def listed(result):
    return list(result) if isinstance(result, list | tuple) else [result]


def is_drawn(given):
    return not isinstance(given, np.ndarray)


def inputs_of(record, case, dtype=np.float64):
    arrays = case.draw(record.domain)
    return [a.astype(dtype) if is_drawn(given) else a for a, given in zip(arrays, case.inputs, strict=True)]


def on_device(arrays):
    return [nd.array(array, dtype=array.dtype) for array in arrays]


def call(record, case, arrays, function=None, **extra):
    mx.random.seed(5)
    with autograd.train_mode() if case.training else autograd.predict_mode():
        return listed(function(*arrays) if function else ND[record.name](*arrays, **case.attrs, **extra))


def expected_of(record, case, arrays):
    extra = {"training": case.training} if "training" in _parameters(record.reference) else {}
    with np.errstate(all="ignore"):
        return [
            np.asarray(x) for x in listed(record.reference(*(a.astype(float) for a in arrays), **case.attrs, **extra))
        ]


def _parameters(function):
    is_python = inspect.isfunction(inspect.unwrap(function))  # NumPy 1.23 wraps builtins, which have no signature
    return inspect.signature(function).parameters if is_python else ()


def assert_same(first, second):
    for a, b in zip(first, second, strict=True):
        assert (a.shape, a.dtype) == (b.shape, b.dtype)
        np.testing.assert_array_equal(a.asnumpy(), b.asnumpy())


def test_every_operator_has_a_record_and_a_docstring():
    take_functions = {"Custom", "_foreach", "_while_loop", "_cond"}  # each has a test file of its own
    assert {operator.name for operator in OPERATORS.values()} - take_functions == set(RECORDS)
    assert all(operator.body.__doc__ for operator in OPERATORS.values())


@each(lambda record: record.reference)
@pytest.mark.parametrize("dtype", TOLERANCES, ids=str)
def test_value_in_each_float(record, dtype):
    for case in record.cases:
        host = inputs_of(record, case, dtype)
        arrays = on_device(host)
        results = call(record, case, arrays)
        expected = expected_of(record, case, host)
        has_inputs = any(map(is_drawn, case.inputs))
        result_dtype = record.dtype(dtype) if record.dtype else dtype if has_inputs else dtypes.float32
        assert results[0].dtype == result_dtype
        for got, wanted in zip([*results, *(arrays[index] for index in record.states)], expected, strict=True):
            assert got.shape == wanted.shape
            tolerance = max(TOLERANCES[dtype], TOLERANCES.get(np.dtype(got.dtype), 0))
            np.testing.assert_allclose(got.asnumpy().astype(float), wanted, rtol=tolerance, atol=tolerance)


@each(lambda record: record.integers)
@pytest.mark.parametrize("dtype", [dtypes.int32, dtypes.int64, dtypes.uint8, dtypes.int16], ids=str)
def test_value_in_integers(record, dtype):
    for case in record.cases:
        drawn = case.draw((1, 4))
        host = [a.astype(dtype) if is_drawn(given) else a for a, given in zip(drawn, case.inputs, strict=True)]
        for got, wanted in zip(call(record, case, on_device(host)), expected_of(record, case, host), strict=True):
            assert got.dtype == (record.dtype(dtype) if record.dtype else dtype)
            np.testing.assert_array_equal(got.asnumpy(), np.trunc(wanted.astype(float)).astype(int).astype(got.dtype))


@each(lambda record: record.check)
def test_distribution(record):
    for case in record.cases:
        host = inputs_of(record, case, np.float32)
        record.check(call(record, case, on_device(host))[0].asnumpy(), *host)


def weighted_sum(arrays, seed):
    """A scalar that depends on each element in its own way, and not linearly, so that second derivatives are not 0."""
    rng = np.random.default_rng(seed)
    terms = (nd.array(rng.uniform(0.5, 1, a.shape), dtype=float) * nd.sin(a.astype(float) / 4) for a in arrays)
    return sum(term.sum() for term in terms)


@each(lambda record: record.differentiable and any(is_drawn(given) for given in record.cases[0].inputs))
@pytest.mark.parametrize("order", [1, 2])
def test_gradient_against_differences(record, order):
    for case in (case for case in record.cases if any(map(is_drawn, case.inputs))):
        host = inputs_of(record, case)
        varied = [index for index, given in enumerate(case.inputs) if is_drawn(given)]

        def evaluate(host, case=case, varied=varied):
            arrays = on_device(host)
            variables = [arrays[index] for index in varied]
            for variable in variables:
                variable.attach_grad()
            with autograd.record():
                total = weighted_sum(call(record, case, arrays), 1)
                if order == 2:
                    total = weighted_sum(autograd.grad(total, variables, create_graph=True), 2)
            total.backward()
            return total.asscalar(), [variable.grad.asnumpy() for variable in variables]

        for index, gradient in zip(varied, evaluate(host)[1], strict=True):
            step = 1e-6 * np.random.default_rng(index).standard_normal(host[index].shape)
            above, below = (evaluate([*host[:index], host[index] + s, *host[index + 1 :]])[0] for s in (step, -step))
            assert (gradient * step).sum() * 1e6 == pytest.approx((above - below) / 2e-6, rel=1e-5, abs=1e-6)


@each(lambda record: record.gradient)
def test_special_gradient(record):
    for case in record.cases:
        host = inputs_of(record, case)
        arrays = on_device(host)
        arrays[0].attach_grad()
        with autograd.record():
            (result,) = call(record, case, arrays)
        head = np.cos(np.arange(result.size)).reshape(result.shape)
        result.backward(*on_device([head]))
        wanted = record.gradient(head, *(a.astype(float) for a in host), **case.attrs)
        np.testing.assert_allclose(arrays[0].grad.asnumpy(), wanted, rtol=1e-12, atol=1e-12)


def in_other_layouts(array):
    """The same values: in the middle of a larger buffer, and channels-last."""
    padded = nd.array(np.stack([np.full_like(array, 7), array, np.full_like(array, 7)]), dtype=array.dtype)
    with mx.np_shape():
        inner = padded[1]
    if array.ndim < 3:
        return inner, inner.copy()
    stored = nd.array(np.moveaxis(array, 1, -1), dtype=array.dtype)
    return inner, stored.transpose((0, array.ndim - 1, *range(1, array.ndim - 1)))


@each(lambda record: record.cases[0].inputs)
def test_layout_of_inputs_does_not_matter(record):
    for case in record.cases:
        host = inputs_of(record, case)
        plain = call(record, case, on_device(host))
        operator = SYM[record.name]
        reversed_inputs = [sym.var(f"x{index}") for index in range(len(host))]
        strided = gluon.SymbolBlock(operator(*map(sym.transpose, reversed_inputs), **case.attrs), reversed_inputs)
        variants = [call(record, case, arrays) for arrays in zip(*map(in_other_layouts, host), strict=True)]
        variants.append(call(record, case, on_device([array.T for array in host]), strided))
        for results in variants:
            for got, wanted in zip(results, plain, strict=True):
                np.testing.assert_allclose(got.asnumpy(), wanted.asnumpy(), rtol=1e-12, atol=1e-12)


@each()
def test_out(record):
    for case in record.cases:
        host = inputs_of(record, case, np.float32)
        plain = call(record, case, on_device(host))
        fresh = [nd.empty(result.shape, dtype=result.dtype) for result in plain]
        assert all(a is b for a, b in zip(call(record, case, on_device(host), out=fresh), fresh, strict=True))
        assert_same(fresh, plain)
        for index in set(range(len(host))) - set(record.states):
            arrays = on_device(host)
            if len(plain) == 1 and (arrays[index].shape, arrays[index].dtype) == (plain[0].shape, plain[0].dtype):
                call(record, case, arrays, out=arrays[index])
                assert_same([arrays[index]], plain)
        with pytest.raises(mx.MXNetError, match=rf"{record.name}.*\(9, 9, 9\)"):
            call(record, case, on_device(host), out=[nd.empty((9, 9, 9)) for _ in plain])


class Traced(gluon.HybridBlock):
    def __init__(self, record, case):
        super().__init__()
        self.function, self.attrs = ND[record.name], case.attrs

    def forward(self, *arrays):
        return self.function(*arrays, **self.attrs)


def with_gradients(record, case, function, grad_req="write"):
    arrays = on_device(inputs_of(record, case, np.float32))
    variables = [a for a, given in zip(arrays, case.inputs, strict=True) if is_drawn(given) and record.differentiable]
    for variable in variables:
        variable.attach_grad(grad_req)
        variable.grad[...] = 1
    with autograd.record():
        results = call(record, case, arrays, function)
    if variables:
        autograd.backward(results, [nd.cos(result.detach()) for result in results])
    return results + arrays, [variable.grad for variable in variables]


@each()
def test_hybridized_and_saved_graphs_equal_imperative(record):
    for case in record.cases:
        traced = Traced(record, case)
        traced.hybridize()
        inputs = [sym.var(f"x{index}") for index in range(len(case.inputs))]
        reloaded = sym.load_json(SYM[record.name](*inputs, **case.attrs).tojson())
        plain = with_gradients(record, case, None)
        for block in (traced, gluon.SymbolBlock(reloaded, inputs)) if inputs else (traced,):
            for got, wanted in zip(with_gradients(record, case, block), plain, strict=True):
                assert_same(got, wanted)


@each(lambda record: record.differentiable and any(is_drawn(given) for given in record.cases[0].inputs))
def test_grad_req_add(record):
    case = record.cases[0]
    written, added = (with_gradients(record, case, None, request)[1] for request in ("write", "add"))
    assert_same(added, [gradient + 1 for gradient in written])


@each()
def test_numpy_computes_only_factorizations_and_transforms(record, monkeypatch):
    """A body sees no data, so NumPy can come in only as a host call, or where an eager operator reads an array."""
    run_on_host, on_host, sizes_read = Schedule.run_on_host, set(), [0]

    def noting(schedule, node, *rest):
        on_host.add(node.primitive)
        return run_on_host(schedule, node, *rest)

    def reading(array):
        sizes_read.append(array.size)
        return Array.asnumpy(array)

    monkeypatch.setattr(Schedule, "run_on_host", noting)
    monkeypatch.setattr(nd.NDArray, "asnumpy", reading, raising=False)
    uncached = ND.bound(OPERATORS[record.name], record.name)
    with_gradients(record, record.cases[0], lambda *arrays: uncached(*arrays, **record.cases[0].attrs))
    assert on_host <= LAPACK_AND_FFT
    assert max(sizes_read) <= 4  # a count, or a shape


@each(lambda record: record.bad)
def test_bad_input_raises_at_the_call(record):
    for case in record.bad:
        with pytest.raises(mx.MXNetError, match=f"{record.name}.*({case.message})"):
            call(record, case, on_device(inputs_of(record, case, np.float32)))
