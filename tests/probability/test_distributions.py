import math
import pickle

import numpy
import pytest
from laws import COV, LAWS, Calling
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

import gluonic as mx
from gluonic import autograd, gluon, nd, np
from gluonic.gluon import probability as mgp

each_law = pytest.mark.parametrize("law", LAWS, ids=str)
SHARES = numpy.array([[1e-4, 0.3], [0.5, 0.999]])


def test_every_distribution_has_a_law():
    classes = {
        name for name, each in vars(mgp).items() if isinstance(each, type) and issubclass(each, mgp.Distribution)
    }
    general = {"Distribution", "ExponentialFamily", "Independent", "TransformedDistribution"}
    assert classes - general == {law.name for law in LAWS}


def test_it_is_loaded_when_first_named(run_python):
    program = """
        import sys
        from mxnet import gluon
        print("gluonic.gluon.probability" in sys.modules, gluon.probability.Normal().mean.item())
    """
    assert run_python(program) == "False 0.0"


def log_density(reference, events):
    return [(getattr(reference, "logpmf", None) or reference.logpdf)(event) for event in events]


@each_law
@pytest.mark.parametrize(("dtype", "hybridize", "tolerance"), [("float64", False, 1e-7), ("float32", True, 1e-4)])
def test_formulas_agree_with_scipy(law, dtype, hybridize, tolerance):
    events, references = law.events(), law.references()
    methods = {"variance": "var", "icdf": "ppf"}

    def expected(name, index):
        if name == "log_prob":
            return log_density(references[index], events[:, index])
        given = {"cdf": [events[:, index]], "icdf": [SHARES[:, index]]}.get(name, [])
        return getattr(references[index], methods.get(name, name))(*given)

    def results(events, shares, *parameters):
        distribution = law.of(*parameters, validate_args=True)
        given = {"log_prob": [events], "cdf": [events], "icdf": [shares], "entropy": []}
        found = {name: getattr(distribution, name) for name in ("log_prob", *law.offers.split())}
        return {name: each(*given[name]) if name in given else each for name, each in found.items()}

    arrays = np.array(events, dtype), np.array(SHARES, dtype), *law.arrays(dtype)
    for name, result in (Calling(results) if hybridize else results)(*arrays).items():
        wanted = numpy.stack([expected(name, 0), expected(name, 1)], int(name in ("log_prob", "cdf", "icdf")))
        assert (result.dtype, result.shape) == (dtype, wanted.shape), name
        assert_allclose(result.asnumpy(), wanted, rtol=tolerance, atol=tolerance / 10, err_msg=name)


@each_law
def test_samples_follow_the_law(law):
    count = 4000
    samples = law.of(*law.arrays("float32")).sample_n(count)
    assert samples.dtype == ("int64" if law.name == "Categorical" else "float32")
    assert numpy.isfinite(law.of(*law.arrays("float32"), validate_args=True).log_prob(samples).asnumpy()).all()
    ours, theirs = samples.asnumpy(), law.events(count)
    assert ours.shape == theirs.shape
    if ours.ndim == 3:  # a product shows how the parts of an event depend on one another
        ours, theirs = (numpy.concatenate([x, x[..., :1] * x[..., 1:2]], -1) for x in (ours, theirs))
    ours, theirs = ours.reshape(count, -1).T, theirs.reshape(count, -1).T
    assert min(stats.ks_2samp(a, b, method="asymp").pvalue for a, b in zip(ours, theirs, strict=True)) > 1e-5
    assert abs(stats.spearmanr(ours[0], ours[len(ours) // 2])[0]) < 0.08  # the batch's members are independent


@each_law
def test_shapes_and_hybridized_samples(law):
    def samples(*parameters):
        batch, single = law.of(*parameters), law.of(*(each[0] for each in parameters))
        wider = batch.broadcast_to((3, 2))
        return [batch.sample(), batch.sample((3, 2)), batch.sample_n((4, 1)), wider.sample(), single.sample()]

    event = law.events().shape[2:]
    for run in (samples, Calling(samples)):
        drawn = run(*law.arrays())
        assert [each.shape for each in drawn] == [(*batch, *event) for batch in [(2,), (3, 2), (4, 1, 2), (3, 2), ()]]
        assert {str(each.dtype) for each in drawn} == {"int64" if law.name == "Categorical" else "float64"}
    distribution = pickle.loads(pickle.dumps(law.of(*law.arrays())))
    assert distribution.event_dim == len(event)
    assert_allclose(distribution.broadcast_to((3, 2)).log_prob(drawn[0])[2], distribution.log_prob(drawn[0]))
    with pytest.raises(ValueError, match=r"\(2,\) cannot be broadcast to \(5,\).*sample_n"):
        distribution.sample(5)


def assert_slopes(law, function, tolerance):
    """Compare the gradient with a central difference, along a direction that keeps matrices symmetric."""
    parameters = law.arrays()
    for parameter in parameters:
        parameter.attach_grad()
    distribution = law.of(*parameters)  # made outside the recording, as a long-lived one is
    function(distribution)
    with autograd.record():
        total = function(distribution)
    total.backward()
    for index, parameter in enumerate(parameters):
        step = 1e-6 * parameter.detach() * np.cos(parameter.detach())
        moved = ([each + sign * step if each is parameter else each for each in parameters] for sign in (1, -1))
        above, below = (function(law.of(*each)).item() for each in moved)
        predicted = (parameter.grad * step).sum().item()
        assert predicted == pytest.approx((above - below) / 2, rel=tolerance, abs=1e-12), list(law.parameters)[index]


@each_law
def test_gradients_of_log_prob(law):
    assert_slopes(law, lambda distribution: distribution.log_prob(np.array(law.events(), "float64")).sum(), 1e-5)


REJECTING = {"Gamma", "Chi2", "Beta", "FisherSnedecor", "StudentT", "Dirichlet"}  # a seed does not fix their quantile


@pytest.mark.parametrize("law", [law for law in LAWS if law.name not in REJECTING], ids=str)
def test_samples_are_reparameterized_or_have_no_gradient(law):
    def total(distribution):
        mx.random.seed(3)
        return np.sin(distribution.sample_n(3)).sum()

    if law.of(*law.arrays()).has_grad:
        assert_slopes(law, total, 1e-5)
    else:
        samples = law.of(*law.arrays()).sample_n(5).asnumpy()
        assert_array_equal(samples, samples.round())


@pytest.mark.parametrize("law", [law for law in LAWS if law.name in REJECTING], ids=str)
def test_implicit_gradients_estimate_those_of_the_moments(law):
    def gradients(moment):
        parameters = [each[1] for each in law.arrays()]
        for parameter in parameters:
            parameter.attach_grad()
        with autograd.record():
            first = moment(law.of(*parameters)).reshape(-1)[0]
        first.backward()
        return numpy.concatenate([each.grad.asnumpy().ravel() for each in parameters])

    sampled = gradients(lambda distribution: np.square(distribution.sample_n(40000)).mean(0))
    assert_allclose(sampled, gradients(lambda each: each.variance + each.mean**2), rtol=0.08, atol=0.01)


@pytest.mark.parametrize(
    "law", [law for law in LAWS if "cdf" in law.offers or law.name in REJECTING - {"Dirichlet"}], ids=str
)
def test_values_beyond_the_support(law):
    values, parameters = numpy.array([[-3.0], [2.5], [math.nan]]), law.arrays()
    distribution = law.of(*parameters)
    for ours, theirs in [("log_prob", "logpdf"), ("cdf", "cdf")][: 1 + ("cdf" in law.offers)]:
        expected = numpy.hstack([getattr(each, theirs)(values) for each in law.references()])
        assert_allclose(getattr(distribution, ours)(np.array(values, "float64")).asnumpy(), expected, atol=1e-12)
    parameters[0].attach_grad()
    with autograd.record():
        density = distribution.pdf(values[:2])
    density.backward()
    assert np.isfinite(parameters[0].grad).all()


@pytest.mark.parametrize(
    ("distribution", "value", "expected"),
    [
        (lambda: mgp.Poisson(1e6), 1e6, stats.poisson(1e6).logpmf(1e6)),
        (lambda: mgp.Poisson(0), 0, 0),
        (lambda: mgp.Binomial(10**6, 0.5), 5e5, stats.binom(10**6, 0.5).logpmf(5e5)),
        (lambda: mgp.Binomial(3, 1), 3, 0),
        (lambda: mgp.Binomial(3, 0.5), 4, -math.inf),
        (lambda: mgp.NegativeBinomial(0, 0.5), 0, 0),
        (lambda: mgp.StudentT(1e7), 1, stats.norm.logpdf(1)),
        (lambda: mgp.Gamma(1, 2), 0, -math.log(2)),
        (lambda: mgp.Weibull(1, 2), 0, -math.log(2)),
        (lambda: mgp.Beta(1, 3), 0, math.log(3)),
        (lambda: mgp.Cauchy(), 1e30, stats.cauchy.logpdf(1e30)),
        (lambda: mgp.Bernoulli(1), 1, 0),
        (lambda: mgp.Bernoulli(1), 0, math.log(numpy.finfo("float32").tiny)),
        (lambda: mgp.Bernoulli(logit=-200), 1, -200),
        (lambda: mgp.Bernoulli(logit=math.inf), 1, 0),
        (lambda: mgp.Bernoulli(0.5), 0.3, math.log(0.5)),
        (lambda: mgp.Categorical(2, [1, 3]), 1, math.log(0.75)),
        (lambda: mgp.Categorical(2, [0.5, 0.5]), [2, -1, 0.5], -math.inf),
        (lambda: mgp.OneHotCategorical(2, logit=[0, -math.inf]), [1, 0], 0),
    ],
)
def test_extreme_cases_in_float32(distribution, value, expected):
    result = distribution().log_prob(value)
    assert result.dtype == "float32"
    assert_allclose(result.asnumpy(), expected, rtol=1e-6)


def test_saturated_and_masked_chances_have_finite_gradients():
    chances, logits = np.array([0, 1]), np.array([0, 1, -math.inf])
    chances.attach_grad(), logits.attach_grad()
    with autograd.record():
        coin, die = mgp.Bernoulli(chances), mgp.Categorical(3, logit=logits)
        total = coin.log_prob([[0], [1]]).sum() + mgp.Categorical(2, chances).entropy()
        total = total + die.entropy() + mgp.kl_divergence(die, die)
    total.backward()
    assert all(np.isfinite(each).all() for each in (total, chances.grad, logits.grad))


@pytest.mark.parametrize(
    "distribution",
    [
        lambda: mgp.Gamma(1e-3),
        lambda: mgp.Beta(1e-3, 1e-3),
        lambda: mgp.Dirichlet([1e-3] * 3),
        lambda: mgp.RelaxedBernoulli(0.01, 0.5),
        lambda: mgp.RelaxedOneHotCategorical(0.01, 2, [0.5, 0.5]),
    ],
)
def test_samples_that_underflow_keep_a_finite_density(distribution):
    assert np.isfinite(distribution().log_prob(distribution().sample(200))).all()


@pytest.mark.parametrize("law", [law for law in LAWS if law.name.endswith(("Bernoulli", "Categorical"))][:6], ids=str)
def test_enumerated_probabilities_add_up_to_one(law):
    def total(*parameters):
        distribution = law.of(*parameters)
        return distribution.pdf(distribution.enumerate_support()).sum(0)

    assert_allclose(Calling(total)(*law.arrays()), [1, 1])


def test_a_binomial_enumerates_its_support_for_a_common_n():
    assert mgp.Binomial(2, [0.1, 0.2]).enumerate_support().tolist() == [[0, 0], [1, 1], [2, 2]]
    with pytest.raises(NotImplementedError, match="n is a number"):
        mgp.Binomial([1, 2], 0.5).enumerate_support()


def test_other_forms_of_parameters():
    assert_allclose(mgp.Bernoulli(logit=1).prob, special.expit(1), rtol=1e-6)
    assert_allclose(mgp.RelaxedBernoulli(1, 0.2).logit, special.logit(0.2), rtol=1e-6)
    assert_allclose(mgp.Multinomial(2, logit=[1, 2]).prob, special.softmax([1, 2]), rtol=1e-6)
    assert_allclose(mgp.Multinomial(2, [0.2, 0.8], total_count=5).variance, [0.8, 0.8], rtol=1e-6)
    assert (mgp.Exponential(4).rate, mgp.Chi2(3).shape, mgp.Gamma(4, 3).stddev) == (0.25, 1.5, 6)
    assert_allclose(mgp.Uniform(0, 5).perplexity(), 5, rtol=1e-6)
    assert_allclose(mgp.RelaxedBernoulli(0.5, 0.2).cdf(0.5), 0.8, rtol=1e-6)
    forms = {"cov": COV, "precision": numpy.linalg.inv(COV), "scale_tril": numpy.linalg.cholesky(COV)}
    for given, matrix in forms.items():
        gaussian = mgp.MultivariateNormal(np.zeros(2), **{given: matrix})
        for name, expected in {**forms, "variance": COV.diagonal(0, 1, 2)}.items():
            assert_allclose(getattr(gaussian, name), expected, atol=1e-6)


def test_operands_of_every_kind():
    expected = stats.norm([0, 1], 2).logpdf(3)
    for loc in ([0, 1], numpy.array([0, 1]), nd.array([0, 1]), np.array([0, 1], "int32")):
        assert_allclose(mgp.Normal(loc, 2).log_prob(3), expected, rtol=1e-6)
        assert_allclose(Calling(lambda x, loc=loc: mgp.Normal(loc, 2).log_prob(x))(nd.array([3])), expected, rtol=1e-6)
    assert mgp.Normal(np.zeros(1, "float64"), 0.1).scale.item() == 0.1
    assert mgp.Normal(np.zeros(1, ctx=mx.cpu(1))).sample_n(2).context == mx.cpu(1)
    for half in ("float16", "bfloat16"):
        beta = mgp.Beta(np.ones(2).astype(half), 2)
        assert str(beta.log_prob(beta.sample()).dtype) == half


def test_a_block_in_the_style_of_1_9_1():
    class Density(gluon.HybridBlock):
        def hybrid_forward(self, F, loc):
            return F.np.exp(mgp.Normal(loc, validate_args=True).log_prob(2 * loc))

    net = Density()
    net.hybridize()
    assert_allclose(net(np.ones(2)), stats.norm.pdf([1, 1]), rtol=1e-6)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            lambda x: mgp.Normal(0, -x, True).mean * mgp.Normal(0, -x, True).stddev,
            r"Normal: scale must be in \(0, inf\)",
        ),
        (lambda x: mgp.Uniform(x, 0, True).sample(), "low must be less than high"),
        (lambda x: mgp.Gamma(1, 1, True).log_prob(-x), r"Gamma: the value must be in \[0, inf\)"),
        (lambda x: mgp.Poisson(1, True).log_prob(x / 2), "must be an integer in"),
        (lambda x: mgp.Categorical(2, x, validate_args=True).sample(), "prob must be non-negative, and add up to 1"),
        (lambda x: mgp.Dirichlet(x, True).log_prob(x), "add up to 1"),
        (lambda x: mgp.OneHotCategorical(2, x / 2, validate_args=True).log_prob(x), "one 1"),
        (lambda x: mgp.MultivariateNormal(x, -np.diag(x), validate_args=True).cov, "positive definite"),
        (lambda x: mgp.Bernoulli(x, x), "exactly one of prob, logit, but got 2"),
        (lambda x: mgp.MultivariateNormal(x), "exactly one of cov, precision, scale_tril, but got 0"),
        (lambda x: mgp.MultivariateNormal(x, np.eye(3)), r"loc has shape \(2,\) and cov \(3, 3\)"),
        (lambda x: mgp.Categorical(3, x), r"shape \(2,\), but its last axis must be num_events, 3"),
        (lambda x: mgp.Categorical(0, x), "num_events must be a positive integer"),
        (lambda x: mgp.Multinomial(2, x, total_count=x), "total_count must be one integer"),
    ],
)
def test_bad_arguments(call, message):
    for run in (call, Calling(call)):
        with pytest.raises(ValueError, match=message):
            run(np.ones(2)).asnumpy()


def test_validation_by_default():
    mgp.Distribution.set_default_validate_args(True)
    try:
        assert mgp.Exponential(-1, validate_args=False).mean == -1
        with pytest.raises(ValueError, match="scale"):
            mgp.Exponential(-1)
    finally:
        mgp.Distribution.set_default_validate_args(False)


def test_independent():
    joint = mgp.Independent(mgp.Normal(np.zeros((2, 3)), 2), 1)
    reference = stats.multivariate_normal(numpy.zeros(3), 4)
    assert_allclose(joint.log_prob(np.ones(3)), [reference.logpdf(numpy.ones(3))] * 2, rtol=1e-6)
    assert_allclose(joint.entropy(), [reference.entropy()] * 2, rtol=1e-6)
    assert (joint.event_dim, joint.has_grad, joint.sample_n(4).shape) == (1, True, (4, 2, 3))
    assert joint.broadcast_to((5, 2)).sample().shape == (5, 2, 3)


def test_a_distribution_of_the_users():
    class Rayleigh(mgp.Distribution):
        support = mgp.constraint.Positive()
        arg_constraints = {"mode": mgp.constraint.Positive()}  # noqa: RUF012

        def __init__(self, mode):
            self.mode = mode
            super().__init__(event_dim=0, validate_args=True)

        def sample(self, size=None):
            return np.random.rayleigh(self.mode, size)

        def sample_n(self, size=None):
            return self.sample(mgp.sample_n_shape_converter(size))

    assert Rayleigh(np.ones(2)).sample_n((4, 3)).shape == (4, 3, 2)
    assert repr(Rayleigh(np.ones(2)).broadcast_to((3, 2))) == "Rayleigh(mode: (3, 2))"
    with pytest.raises(ValueError, match="Rayleigh: mode"):
        Rayleigh(-1)
    with pytest.raises(NotImplementedError, match="Rayleigh does not implement cdf"):
        Rayleigh(1).cdf(1)


def test_a_subclass_with_parameters_of_its_own():
    class Erlang(mgp.Gamma):
        arg_constraints = {"stages": mgp.constraint.PositiveInteger()}  # noqa: RUF012

        def __init__(self, stages):
            self.stages = stages
            super().__init__(stages, 2, validate_args=True)

    assert_allclose(Erlang(3).log_prob(1), stats.erlang(3, 0, 2).logpdf(1), rtol=1e-6)
    assert Erlang([3, 4]).sample_n(5).shape == (5, 2)
    with pytest.raises(ValueError, match="stages must be an integer"):
        Erlang(1.5)


def test_special_functions_take_numbers_and_arrays():
    for name in ("digamma", "gammaln", "erf", "erfinv"):
        function, expected = getattr(mgp, name)(), getattr(special, name)(0.3)
        assert function(0.3) == pytest.approx(expected, rel=1e-12)
        assert_allclose(Calling(lambda x, f=function: f(x) + f(0.3))(np.array(0.3)), 2 * expected, rtol=1e-6)
    assert_allclose(mgp.prob2logit([0, 0.5, 1]), [-15.942385, 0, 15.942385], atol=1e-5)
    assert_allclose(mgp.logit2prob(mgp.prob2logit([0.2, 0.8], False), False), [0.2, 0.8], rtol=1e-6)
    assert mgp.constraint_check()(True, "never") == 1
    with pytest.raises(ValueError, match="my words"):
        mgp.constraint_check()(np.array([1, 0]) > 0, "my words")
