"""What went wrong for MXNet's users, where no test of the area holds the right result already."""

import importlib
import itertools
import operator
from pathlib import Path

import numpy as onp
import pytest
from record import RECORDS

import gluonic as mx
from gluonic import autograd, nd, np, npx
from gluonic._operators.binding import ND
from gluonic.gluon import nn

for path in sorted(Path(__file__).parent.glob("operators/records_*.py")):
    importlib.import_module(path.stem)

either_mode = pytest.mark.parametrize("hybridize", [False, True], ids=["imperative", "hybridized"])


def block_of(function, hybridize):
    block = nn.HybridLambda(function)
    block.hybridize(hybridize)
    return block


def with_gradients(function, *arrays):
    for array in arrays:
        array.attach_grad()
    with autograd.record():
        result = function(*arrays)
    autograd.backward(result)
    return result, [array.grad for array in arrays]


@either_mode
@pytest.mark.parametrize("options", [{}, {"dtype": "int32"}], ids=["float32 ranks", "int32 ranks"])
def test_hard_negatives_are_picked_by_rank(hybridize, options):
    def kept(F, loss, quota, positive):
        mask = loss.argsort(axis=1).argsort(axis=1, **options) < quota
        return F.where(positive + mask, loss, F.zeros_like(loss))

    assert nd.ones(2).argsort().dtype == onp.float32
    loss, positive = nd.array([[4, 1, 3, 2], [5, 8, 7, 6]]), nd.array([[1, 0, 0, 0], [0, 0, 0, 0]])
    assert block_of(kept, hybridize)(loss, nd.array([[1.5], [1]]), positive).tolist() == [[4, 1, 0, 2], [5, 0, 0, 0]]


@either_mode
@pytest.mark.parametrize("name", ["add", "sub", "mul", "truediv", "mod", "pow"])
def test_mixed_operands_are_computed_in_the_promoted_dtype(hybridize, name):
    function, by_rank = getattr(operator, name), ["bool", "int32", "int64", "float16", "float32", "float64"]
    block = block_of(lambda F, a, b: function(a, b), hybridize)
    for first, second in itertools.permutations(by_rank, 2):
        dtype = onp.dtype(max(first, second, key=by_rank.index))
        dtype = onp.dtype("f4") if name == "truediv" and dtype.kind != "f" else dtype
        a, b = onp.random.uniform(1, 4, 3).astype(first), onp.random.uniform(1, 4, (2, 1)).astype(second)
        operands = np.array(a, dtype=first), np.array(b, dtype=second)
        floats = [x for x in operands if x.dtype.kind == "f"]
        for x in floats:
            x.attach_grad()
        with autograd.record():
            result = block(*operands)
        assert result.dtype == dtype
        last_place = 2 * onp.finfo(dtype).eps if name == "pow" and dtype.kind == "f" else 0  # libraries differ in it
        onp.testing.assert_allclose(result.asnumpy(), function(a.astype(dtype), b.astype(dtype)), rtol=last_place)
        if floats:
            result.backward()
        assert [(x.grad.dtype, x.grad.shape) for x in floats] == [(x.dtype, x.shape) for x in floats]


@pytest.mark.parametrize("engine", ["ThreadedEnginePerDevice", "NaiveEngine"])
def test_batch_norm_is_differentiated_after_a_missing_device_was_used(run_python, engine):
    program = """
        import gluonic as mx
        for use in lambda gpu: mx.nd.ones(3, ctx=gpu), mx.nd.ones(3).copyto:
            try:
                use(mx.gpu(99))
            except mx.MXNetError:
                mx.random.seed(1)
                print("refused")
        x, (gamma, beta, mean, variance) = mx.nd.array([[1], [5]]), mx.nd.array([[3], [0], [1], [4]])
        x.attach_grad()
        with mx.autograd.record(train_mode=False):
            y = mx.nd.BatchNorm(x, gamma, beta, mean, variance, eps=0, fix_gamma=False)
        y.backward(train_mode=False)
        mx.waitall()
        print(x.grad.tolist(), mean.item(), variance.item())
    """
    assert run_python(program, MXNET_ENGINE_TYPE=engine).splitlines() == ["refused"] * 2 + ["[[1.5], [1.5]] 1.0 4.0"]


@pytest.mark.parametrize("flavour", [nd, np])
def test_a_product_has_a_gradient_at_a_zero(flavour):
    assert with_gradients(flavour.prod, flavour.array([3, 0, 5]))[1][0].tolist() == [0, 15, 0]


@pytest.mark.parametrize("length", [nd.norm, np.linalg.norm, np.std])
def test_a_length_of_zero_has_the_gradient_zero(length):
    result, (gradient,) = with_gradients(length, np.zeros(3))
    assert (result.item(), gradient.tolist()) == (0, [0, 0, 0])


def drawn_places(case):
    return [place for place, given in enumerate(case.inputs) if not isinstance(given, onp.ndarray)]


def gradients_of(record, case, host):
    """Return the first result and the gradients of the case's drawn inputs, at the values in `host`."""
    arrays = [nd.array(array, dtype=array.dtype) for array in host]

    def first_result(*variables):
        results = ND[record.name](*arrays, **case.attrs)
        return results[0] if isinstance(results, list) else results

    return with_gradients(first_result, *(arrays[place] for place in drawn_places(case)))


@pytest.mark.full
@pytest.mark.parametrize("name", [name for name, record in RECORDS.items() if record.differentiable])
def test_zeros_give_no_operator_a_nan_gradient(name):
    record = RECORDS[name]
    for case in filter(drawn_places, record.cases if record.domain[0] <= 0 else []):
        host = case.draw(record.domain)
        host[drawn_places(case)[0]][...] = 0
        try:
            result, gradients = gradients_of(record, case, host)
            is_defined = onp.isfinite(result.asnumpy()).all()
        except mx.MXNetError:  # a singular matrix
            continue
        assert not is_defined or not any(onp.isnan(gradient.asnumpy()).any() for gradient in gradients)


@pytest.mark.full
@pytest.mark.parametrize(
    "name", [name for name, record in RECORDS.items() if record.differentiable and drawn_places(record.cases[0])[1:]]
)
def test_float64_data_goes_with_float32_in_every_operator(name):
    record = RECORDS[name]
    case = record.cases[0]
    mixed, wide = case.draw(record.domain), case.draw(record.domain)
    for place in drawn_places(case)[1:]:
        mixed[place] = mixed[place].astype("f4")
    outcomes = []
    for host in mixed, wide:
        mx.random.seed(1)
        result, gradients = gradients_of(record, case, host)
        assert [gradient.dtype for gradient in gradients] == [host[place].dtype for place in drawn_places(case)]
        outcomes.append([array.asnumpy() for array in (result, *gradients)])
    for got, wanted in zip(*outcomes, strict=True):
        onp.testing.assert_allclose(got, wanted, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("size", [3, 1000, 100_000])
@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_one_nan_or_infinity_is_found_on_every_path(size, dtype):
    for place in 0, size // 2, size - 1:
        x = np.zeros(size, dtype=dtype)
        x[place] = onp.inf
        assert x.sum().item() == x.mean().item() == x.max().item() == onp.inf
        x[place] = onp.nan
        assert x.argmax().item() == x.argmin().item() == place
        pooled = npx.pooling(x.reshape(1, 1, -1), kernel=(size,))
        assert all(onp.isnan(y.item()) for y in (x.max(), x.min(), pooled, npx.relu(x).sum(), x.clip(-1, 1).sum()))


def test_the_uniform_density_at_nan_is_nan():
    assert onp.isnan(ND["_random_pdf_uniform"](nd.array([[onp.nan]]), nd.zeros(1), nd.ones(1)).item())


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "int8", "uint64"])
def test_every_dtype_is_sorted(dtype):
    x = nd.array([1, 3, 2]).astype(dtype)
    assert (x.sort().astype("float32").tolist(), x.argsort().tolist()) == ([1, 2, 3], [0, 2, 1])


@pytest.mark.parametrize("name", [name for name in RECORDS if name.endswith("_update") and "index" not in name])
def test_an_optimizers_operator_refuses_an_empty_gradient(name):
    case = RECORDS[name].cases[0]
    arrays = [nd.array(array) for array in case.draw(RECORDS[name].domain)]
    arrays[1] = nd.array([])
    with pytest.raises(mx.MXNetError, match=rf"{name}.*\(0,\)"):
        ND[name](*arrays, **case.attrs)
