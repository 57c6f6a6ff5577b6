"""The list of jobs, equal weights on both frameworks, and a training loop."""

import functools
import sys
import zlib

import numpy as np

import mxnet as mx
from mxnet import autograd, gluon, nd

IS_GLUONIC = "gluonic" in sys.modules
JOBS = {}
STEPS = 5


def job(function):
    JOBS[function.__name__] = function
    return function


def job_for_each(variants):
    """Make a job, `function-name`, for each name in a dict. It gets that name and its value."""

    def register(function):
        for name, value in variants.items():
            JOBS[f"{function.__name__}-{name}"] = functools.partial(function, name, value)
        return function

    return register


@mx.init.register
class ByName(mx.init.Initializer):
    """Weights that follow from the parameter's name, which therefore has to be MXNet's."""

    def _init_weight(self, name, array):
        generator = np.random.default_rng(zlib.crc32(name.encode()))
        limit = (3 / np.prod(array.shape[1:] or array.shape)) ** 0.5
        values = (generator.random(array.shape, np.float32) * 2 - 1) * np.float32(limit)
        array[:] = values


def without_dropout(block):
    if isinstance(block, gluon.nn.Dropout):
        block._rate = 0


def prepared(net):
    """Initialize a network by name, whatever it asks for itself, and turn its dropout off."""
    for name, parameter in net.collect_params().items():
        if name.endswith(("weight", "bias")) and not isinstance(parameter, gluon.Constant):
            parameter.init = None
        elif name.endswith("beta"):
            parameter.init = "ones"  # with zeros, a deep untrained network doubles rounding errors every few layers
        elif name.endswith(("gamma", "moving_var", "moving_mean")) and parameter.init is None:  # in a SymbolBlock
            parameter.init = "zeros" if name.endswith("mean") else "ones"
        parameter.initialize(default_init=ByName(), force_reinit=True)
    net.apply(without_dropout)
    return net


def noise(*shape):
    return nd.array(np.random.normal(size=shape))


def integers(limit, *shape):
    return nd.array(np.random.randint(limit, size=shape))


def gradient_norm(net):
    trained = (parameter for parameter in net.collect_params().values() if parameter.grad_req != "null")
    return nd.add_n(*(parameter.list_grad()[0].as_nd_ndarray().norm() for parameter in trained)).asscalar()


def train(net, loss_of, first=(), optimizer="sgd", rate=1e-4):
    """Yield each step's loss: the first with `first`, and the second with the size of the gradients before it."""
    trainer = gluon.Trainer(net.collect_params(), optimizer, {"learning_rate": rate})
    extra = first
    for step in range(STEPS):
        with autograd.record():
            loss = loss_of()
        autograd.backward(loss)
        trainer.step(1, ignore_stale_grad=True)
        yield loss, extra
        extra = gradient_norm(net) if step == 0 else ()
