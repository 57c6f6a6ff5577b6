import math

import numpy
import pytest
from laws import Calling
from numpy.testing import assert_allclose
from scipy import stats

from gluonic import autograd, gluon, np
from gluonic.gluon import probability as mgp
from gluonic.gluon.probability import constraint as sets

BIJECTIONS = [
    mgp.AffineTransform(1, -2.5),
    mgp.ExpTransform(),
    mgp.PowerTransform(1.7),
    mgp.PowerTransform(-2),
    mgp.SigmoidTransform(),
    mgp.SigmoidTransform().inv,
    mgp.ComposeTransform([mgp.ExpTransform(), mgp.AffineTransform(0, -3), mgp.SigmoidTransform()]),
    mgp.ComposeTransform([mgp.AffineTransform(-1, 3), mgp.ExpTransform()]).inv,
]


@pytest.mark.parametrize("transform", BIJECTIONS)
def test_inverse_sign_and_jacobian_agree_with_the_slope(transform):
    x = np.array([0.2, 0.9], "float64")
    x.attach_grad()
    with autograd.record():
        y = transform(x)
    y.backward()
    assert transform.bijective
    assert_allclose(transform.inv(y), x)
    assert_allclose(transform.sign * np.exp(Calling(transform.log_det_jacobian)(x, y)), x.grad)


def test_a_falling_transformation_of_a_distribution():
    transforms = [mgp.AffineTransform(0.5, 2), mgp.ExpTransform(), mgp.AffineTransform(0, -1)]
    mirrored, reference = mgp.TransformedDistribution(mgp.Normal(), transforms), stats.lognorm(2, 0, math.exp(0.5))
    assert_allclose(mirrored.log_prob([-3, -1]), reference.logpdf([3, 1]), rtol=1e-5)
    assert_allclose(mirrored.cdf([-3, -1]), reference.sf([3, 1]), rtol=1e-5)
    assert_allclose(mirrored.icdf([0.1, 0.7]), -reference.isf([0.1, 0.7]), rtol=1e-5)
    assert stats.kstest(-mirrored.sample(2000).asnumpy(), reference.cdf).pvalue > 1e-4
    assert mirrored.broadcast_to(3).sample_n(2).shape == (2, 3)


@pytest.mark.parametrize(("base_axes", "transform_axes"), [(0, 1), (1, 0), (1, 1)])
def test_events_of_several_elements(base_axes, transform_axes):
    base = mgp.Independent(mgp.Normal(np.zeros((2, 3))), base_axes)
    transform = mgp.ComposeTransform([mgp.AffineTransform(1, 2, transform_axes), mgp.AffineTransform(0, [1, 2, 3])])
    expected = stats.norm([1, 2, 3], [2, 4, 6]).logpdf(1).sum()
    assert_allclose(mgp.TransformedDistribution(base, transform).log_prob(np.ones(3)), [expected] * 2, rtol=1e-6)


def test_transformations_that_have_no_density():
    assert mgp.AbsTransform()([-1, 2]).tolist() == [1, 2]
    assert_allclose(mgp.SoftmaxTransform()(mgp.SoftmaxTransform().inv([0.2, 0.8])), [0.2, 0.8], rtol=1e-6)
    with pytest.raises(NotImplementedError, match="AbsTransform has no log_det_jacobian"):
        mgp.TransformedDistribution(mgp.Normal(), mgp.AbsTransform()).log_prob(1)
    with pytest.raises(TypeError, match=r"such as ExpTransform\(\)"):
        mgp.TransformedDistribution(mgp.Normal(), [mgp.ExpTransform])


def test_a_flow_learns_its_parameters():
    class Shift(mgp.TransformBlock):
        def __init__(self):
            super().__init__()
            self.offset = gluon.Parameter("offset", shape=(1,), init="zeros")

        def _inverse_compute(self, y):
            return y - self.offset.data()

        def log_det_jacobian(self, x, y):
            return np.zeros_like(x)

    net = Calling(lambda x: -mgp.TransformedDistribution(mgp.Normal(), net.shift).log_prob(x))
    net.shift = Shift()
    net.initialize()
    with autograd.record():
        loss = net(np.array([2, 4]))
    loss.backward()
    gluon.Trainer(net.collect_params(), "sgd", {"learning_rate": 1}).step(2)
    assert net.shift.offset.data().item() == 3


@pytest.mark.parametrize(
    ("constraint", "inside", "outside"),
    [
        (sets.Real(), [math.inf], [math.nan]),
        (sets.Boolean(), [0, 1], [0.5, 2]),
        (sets.Interval(0, 2), [0, 2], [-1, 3, math.nan]),
        (sets.OpenInterval(0, 2), [1], [0, 2]),
        (sets.HalfOpenInterval(0, 2), [0], [2]),
        (sets.UnitInterval(), [0, 1], [1.5]),
        (sets.GreaterThan([1, 2]), [3], [2]),
        (sets.GreaterThanEq(1), [1], [0]),
        (sets.LessThan(1), [0], [1]),
        (sets.LessThanEq(1), [1], [2]),
        (sets.Positive(), [0.1], [0]),
        (sets.NonNegative(), [0], [-0.1]),
        (sets.IntegerInterval(0, 2), [0, 2], [0.5, 3]),
        (sets.IntegerOpenInterval(0, 2), [1], [0, 0.5, 2]),
        (sets.IntegerHalfOpenInterval(0, 2), [0], [0.5, 2]),
        (sets.IntegerGreaterThan(1), [2], [1, 1.5]),
        (sets.IntegerGreaterThanEq(1), [1], [0, 1.5]),
        (sets.IntegerLessThan(1), [0], [1, 0.5]),
        (sets.IntegerLessThanEq(1), [1], [2, 0.5]),
        (sets.PositiveInteger(), [1], [0]),
        (sets.NonNegativeInteger(), [0], [-1]),
        (sets.Simplex(), [[0, 0.25, 0.75]], [[0.5, 0.6], [-1, 2]]),
        (sets.LowerTriangular(), [[[-1, 0], [2, 0]]], [[[1, 1], [0, 1]]]),
        (sets.LowerCholesky(), [[[1, 0], [-2, 3]]], [[[1, 1], [0, 1]], [[1, 0], [1, 0]]]),
        (sets.PositiveDefinite(), [[[2, 1], [1, 2]]], [[[1, 2], [2, 1]], [[2, 1], [0, 2]]]),
        (sets.Cat([sets.Positive(), sets.LessThan(0)], -1, [2, 1]), [[1, 2, -1]], [[1, -2, -1], [1, 2]]),
        (sets.Stack([sets.Simplex(), sets.Real()]), [[[1, 0], [5, 5]]], [[[5, 5], [1, 0]]]),
    ],
)
def test_constraints(constraint, inside, outside):
    for check in (constraint.check, Calling(constraint.check)):
        for value in inside:
            assert_allclose(check(np.array(value)), value)
        for value in outside:
            with pytest.raises(ValueError, match=r"must be|cover"):
                check(np.array(value)).asnumpy()


def test_dependent_constraints():
    assert sets.is_dependent(mgp.Uniform.support) and not sets.is_dependent(mgp.Uniform().support)


@pytest.mark.parametrize(
    "constraint",
    [
        sets.Real(),
        sets.Positive(),
        sets.NonNegative(),
        sets.GreaterThan(2),
        sets.LessThan(-2),
        sets.LessThanEq(-2),
        sets.UnitInterval(),
        sets.OpenInterval(-3, -1),
        sets.HalfOpenInterval(5, 9),
    ],
)
def test_domain_maps_lead_into_the_set_and_back(constraint):
    x = numpy.array([-3, 0, 3], "float32")
    for registry in (mgp.biject_to, mgp.transform_to):
        transform = registry(constraint)
        assert_allclose(transform.inv(constraint.check(transform(x))), x, atol=1e-4)


def test_registering_a_domain_map():
    registry = mgp.domain_map()
    registry.register(sets.Boolean())(lambda constraint: "mine")
    assert registry(sets.Boolean()) == "mine"
    assert mgp.transform_to(sets.Simplex())([0, 0]).tolist() == [0.5, 0.5]
    with pytest.raises(NotImplementedError, match="Simplex"):
        mgp.biject_to(sets.Simplex())
    with pytest.raises(TypeError, match="takes a Constraint"):
        registry.register(int)
