"""Each fused kernel against its decomposition."""

import numpy as np
import pytest

from gluonic import _primitives as p
from gluonic import nd
from gluonic._backends.cpu import CpuSchedule
from gluonic._operators.attributes import Scalar
from gluonic._operators.binding import ND, ArrayFunction
from gluonic._operators.registry import Operator
from gluonic._primitives import alignment, attention, recurrence
from gluonic._primitives import normalization as norms

POOL = p.Geometry((5, 4), (2, 2), (2, 2), (2, 2), (0, 0), (1, 1))
SLIDE = p.Geometry((5, 4), (3, 3), (3, 2), (1, 1), (0, 0), (1, 1))
IMAGES, CHANNELS = (3, 5, 4, 6), (6,)
HEADS = [(2, 140, 3, 5), (2, 9, 3, 5), (2, 9, 3, 7)]


def labels():
    return p.iota(size=4) * 2


def norm_gradient(apply, x, gamma, beta, **how):
    y, *saved = p.batch_norm(x, gamma, beta, **how)
    return apply(p.f.cos(y), x, gamma, beta, *saved, **how)


def optimizer(settings, **variant):
    def use(apply, *arrays):
        vectors = (p.constant(values, np.dtype(float)) for values in ([0.1, 0.2], [0.3, 0], settings))
        return apply(*vectors, *map(p.f.abs, arrays), **variant)

    return use


def recurrences(mode, batch=2, units=3):
    """Four steps, there and back."""
    width = recurrence.GATES[mode] * units
    weight, gates, states, first = (width, units), (4, batch, width), (4, batch, units), (batch, units)
    yield recurrence.recur, [weight, gates, (width,), first, first], lambda apply, *a: apply(*a, mode=mode)
    yield recurrence.recur_back, [weight, states, states, gates, states, states], lambda apply, *a: apply(*a)


USES = [
    (p.softmax, [(4, 9)], lambda apply, x: [apply(x, log=False), apply(x, log=True)]),
    (p.softmax_gradient, [(4, 9)] * 2, lambda apply, g, y: [apply(g, y, log=False), apply(g, y, log=True)]),
    (p.picked_log_softmax, [(4, 9)], lambda apply, x: apply(x, labels())),
    (p.picked_log_softmax_gradient, [(4,), (4, 9)], lambda apply, g, x: apply(g, x, labels())),
    (p.REDUCTIONS["prod"], [(3, 5, 2)], lambda apply, x: apply(x, axes=(0, 2))),
    (p.with_epilogue, [(3, 4), (4, 6), CHANNELS], lambda apply, *a: apply(*a, product=p.matmul, bias=True, relu=True)),
    (
        p.with_epilogue,
        [IMAGES, (6, 6, 3, 2), CHANNELS, (3, 3, 3, 6)],
        lambda apply, *a: apply(*a, product=p.convolution, bias=True, addend=True, relu=True, geometry=SLIDE, groups=1),
    ),
    (p.batch_norm, [IMAGES, CHANNELS, CHANNELS], lambda apply, *a: apply(*a, eps=0.1)),
    (p.batch_norm, [IMAGES, CHANNELS, CHANNELS], lambda apply, *a: apply(*a, eps=0.1, relu=True, pool=POOL)),
    (p.batch_norm_gradient, [IMAGES, CHANNELS, CHANNELS], lambda *a: norm_gradient(*a, eps=0.1)),
    (p.batch_norm_gradient, [IMAGES, CHANNELS, CHANNELS], lambda *a: norm_gradient(*a, eps=0.1, relu=True, pool=POOL)),
    (p.sgd, [(7,)] * 3 + [(2, 3)] * 3, optimizer([0.5, 0.4, 0.9], momentum=True)),
    (p.sgd, [(7,)] * 2 + [(2, 3)] * 2, optimizer([0.5, -1, 0], momentum=False)),
    (p.adam, [(7,)] * 4 + [(2, 3)] * 4, optimizer([0.5, 0.4, 0.9, 0.99, 0.01], clip_decay=True)),
    (p.adam, [(7,)] * 4 + [(2, 3)] * 4, optimizer([0.5, 0.4, 0.9, 0.99, 0.01], clip_decay=False)),
    (norms.layer_norm, [(4, 6), CHANNELS, CHANNELS], lambda apply, *a: apply(*a, eps=0.1)),
    (norms.layer_norm_gradient, [(4, 6), (4, 6), CHANNELS], lambda apply, *a: apply(*a, eps=0.1)),
    (alignment.arrivals, [(2, 4, 5), (2, 5), (2, 5)], lambda apply, *a: apply(*(x.astype(np.dtype(float)) for x in a))),
    (attention.attention, HEADS, lambda apply, *a: apply(*a)),
    (attention.attention, [*HEADS, (2, 3, 140, 9)], lambda apply, *a: apply(*a)),
    (attention.attention_gradient, [(2, 140, 3, 7), *HEADS], lambda apply, *a: apply(*a)),
    (attention.attention_gradient, [(2, 140, 3, 7), *HEADS, (2, 3, 140, 9)], lambda apply, *a: apply(*a)),
    *(use for mode in recurrence.GATES for use in recurrences(mode)),
]


def test_every_decomposed_kernel_is_covered():
    assert {use[0] for use in USES} == {primitive for primitive in CpuSchedule.lowerings if primitive.decomposed}


@pytest.mark.parametrize(("primitive", "shapes", "use"), USES, ids=[use[0].name for use in USES])
def test_a_kernel_equals_its_decomposition(primitive, shapes, use):
    arrays = [nd.random.normal(shape=shape) for shape in shapes]

    def results(apply):
        outputs = ArrayFunction(Operator(lambda *inputs: use(apply, *inputs), ["use"]), ND, "use")(*arrays)
        return [output.asnumpy() for output in (outputs if isinstance(outputs, list) else [outputs])]

    for fused, plain in zip(results(primitive), results(primitive.decomposed), strict=True):
        np.testing.assert_allclose(fused, plain, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize(("mode", "batch", "units"), [("lstm", 3, 150), ("gru", 20, 230), ("rnn_tanh", 1, 600)])
def test_a_recurrence_whose_units_are_shared_out_equals_its_decomposition(mode, batch, units):
    for primitive, shapes, use in recurrences(mode, batch, units):
        scaled = lambda apply, weight, *others, use=use: use(apply, weight / units, *others)  # noqa: E731
        test_a_kernel_equals_its_decomposition(primitive, shapes, scaled)


def test_a_host_call_runs_between_two_plans(monkeypatch):
    reverse = p.Primitive(lambda x: x.type, "reverse")
    monkeypatch.setitem(CpuSchedule.lowerings, reverse, lambda plan, node, x: plan.run_on_host(node, np.flip, [x]))

    def body(x: p.Value, *, scale: Scalar):
        return reverse(reverse(x.T * 2) + reverse(p.constant([1, 0], x.dtype))) * scale.astype(x.dtype)

    function = ArrayFunction(Operator(body, ["use"]), ND, "use")
    assert function(nd.array([[1, 2], [3, 4]]), scale=10).tolist() == [[30, 60], [50, 80]]
