"""GluonTS's `mx` estimators: train, predict, serialize and load again. And its distributions."""

import inspect
from pathlib import Path

import gluonts.mx as ts
import numpy as np
from gluonts.dataset.common import ListDataset
from gluonts.model.forecast import QuantileForecast
from gluonts.model.predictor import Predictor
from gluonts.mx import distribution as distributions
from gluonts.mx.trainer.callback import Callback

import mxnet as mx
from jobs.common import STEPS, ByName, job_for_each, noise, prepared, train
from mxnet import gluon, nd

COMMON = {
    "freq": "D", "prediction_length": 4, "context_length": 12, "batch_size": 8, "dropout_rate": 0.0,
    "num_parallel_samples": 20, "cardinality": [3],
}  # fmt: skip
BY_LIKELIHOOD = {"likelihood_weight": 1.0, "CRPS_weight": 0.0, "coherent_train_samples": False}  # so without samples
# Each estimator's own options, and the number of series in one entry, if it takes several.
ESTIMATORS = {
    "SimpleFeedForward": ({"batch_normalization": True}, 0),
    "DeepAR": ({"use_feat_static_cat": True}, 0),
    "DeepAR-gru": ({"cell_type": "gru", "cardinality": None, "distr_output": distributions.PoissonOutput()}, 0),
    "DeepAR-imputing": ({"cardinality": None, "impute_missing_values": True, "alpha": 1.0, "beta": 1.0}, 0),
    "CanonicalRNN": ({}, 0),
    "DeepFactor": ({}, 0),
    "DeepState": ({"past_length": 12}, 0),
    "GaussianProcess": ({"cardinality": 3}, 0),
    "NBEATS": ({"num_stacks": 3, "stack_types": list("GTS"), "widths": [32], "expansion_coefficient_lengths": [3]}, 0),
    "MQCNN": ({"use_feat_static_cat": True}, 0),
    "MQRNN": ({}, 0),
    "Transformer": ({}, 0),
    "TemporalFusionTransformer": ({"hidden_dim": 16, "num_instance_per_series": 4}, 0),
    "WaveNet": ({"num_bins": 32, "dilation_depth": 3, "train_window_length": 12}, 0),
    "DeepRenewalProcess": ({"num_cells": 8, "num_layers": 1}, 0),
    "DeepVAR": ({"target_dim": 3, "rank": 2, "cardinality": [1]}, 3),
    "DeepVARHierarchical": ({"S": np.array([[1, 1], [1, 0], [0, 1]]), "cardinality": [1], **BY_LIKELIHOOD}, 3),
    "GPVAR": ({"target_dim": 3, "rank": 2}, 3),
    "LSTNet": ({"num_series": 3, "skip_size": 2, "ar_window": 3, "channels": 4, "kernel_size": 3}, 3),
}  # fmt: skip
# The others have no prediction graph on MXNet either.
WITH_GRAPHS = "SimpleFeedForward", "DeepAR", "CanonicalRNN", "DeepFactor", "Transformer", "DeepVAR", "GPVAR", "LSTNet"


class Recorder(Callback):
    """Sets equal weights, and keeps the loss of each epoch."""

    def __init__(self):
        self.losses = []

    def on_network_initializing_end(self, training_network):
        for name, parameter in training_network.collect_params().items():
            if name.endswith(("weight", "bias")) and parameter.grad_req != "null" and not parameter._deferred_init:
                ByName()._init_weight(name, parameter.data())

    def on_train_epoch_end(self, epoch_no, epoch_loss, training_network, trainer):
        self.losses.append(epoch_loss)
        return True


def series(dimensions):
    def entry(index):
        level = 6 + 4 * np.sin(np.arange(60) * 2 * np.pi / 7 + index)
        target = np.random.poisson(level, size=(dimensions, 60) if dimensions else 60)
        return {"start": "2020-01-01", "target": target, "feat_static_cat": [0 if dimensions else index]}

    return ListDataset([entry(index) for index in range(3)], "D", one_dim_target=not dimensions)


def forecasts(predictor, data):
    mx.random.seed(1)
    np.random.seed(1)
    found = list(predictor.predict(data))
    return np.stack([each.forecast_array if isinstance(each, QuantileForecast) else each.samples for each in found])


def trained(kind, options, data):
    recorder = Recorder()
    trainer = ts.Trainer(epochs=STEPS, num_batches_per_epoch=10, callbacks=[recorder])
    return kind(**options, trainer=trainer).train(data), recorder.losses


@job_for_each(ESTIMATORS)
def estimator(name, variant):
    (own, dimensions), kind = variant, getattr(ts, f"{name.split('-')[0]}Estimator")
    taken, data = inspect.signature(kind.__init__).parameters, series(dimensions)
    predictor, losses = trained(kind, {key: value for key, value in COMMON.items() if key in taken} | own, data)
    yield from losses
    expected = forecasts(predictor, data)
    assert np.isfinite(expected).all()
    is_sampled = "num_parallel_samples" in taken
    yield np.array(expected.shape), () if is_sampled else expected

    saved = [predictor]
    if name in WITH_GRAPHS:
        saved.append(predictor.as_symbol_block_predictor(dataset=data))
    for index, each in enumerate(saved):
        (folder := Path(f"saved{index}")).mkdir()
        each.serialize(folder)
        expected = forecasts(each, data)
        np.testing.assert_allclose(forecasts(Predictor.deserialize(folder), data), expected, rtol=1e-4, atol=1e-4)
    yield ()


gaussian = distributions.GaussianOutput()
OUTPUTS = {
    **{
        name: getattr(distributions, f"{name}Output")()
        for name in (
            "Beta", "Gamma", "Gaussian", "GenPareto", "Laplace", "LogitNormal", "NegativeBinomial", "Poisson",
            "StudentT", "ZeroAndOneInflatedBeta", "ZeroInflatedNegativeBinomial",
        )
    },
    "Categorical": distributions.CategoricalOutput(3),
    "Binned": distributions.BinnedOutput(nd.array([0.1, 0.3, 0.6, 0.9])),
    "PiecewiseLinear": distributions.PiecewiseLinearOutput(4),
    "ISQF": distributions.ISQFOutput(3, [0.1, 0.5, 0.9]),
    "Mixture": distributions.MixtureDistributionOutput([gaussian, distributions.StudentTOutput()]),
    "NanMixture": distributions.NanMixtureOutput(gaussian),
    "Dirichlet": distributions.DirichletOutput(3),
    "DirichletMultinomial": distributions.DirichletMultinomialOutput(3, 1),
    "MultivariateGaussian": distributions.MultivariateGaussianOutput(3),
    "LowrankMultivariateGaussian": distributions.LowrankMultivariateGaussianOutput(3, 2),
}  # fmt: skip


class Likelihood(gluon.HybridBlock):
    def __init__(self, output):
        super().__init__()
        self.output = output
        with self.name_scope():
            self.project = output.get_args_proj()

    def hybrid_forward(self, F, features, target):
        return self.output.distribution(self.project(features)).loss(target)


@job_for_each(OUTPUTS)
def distribution(name, output):
    net, features = prepared(Likelihood(output)), noise(6, 5, 8) / 2
    target = noise(6, 5, 3).softmax() if output.event_shape else noise(6, 5).sigmoid()
    if any(kind in name for kind in ("nomial", "Poisson", "Categorical")):
        target = target.round()
    first = net(features, target), np.array(output.distribution(net.project(features)).sample(4).shape)
    net.hybridize(name not in ("Categorical", "LogitNormal"))  # which MXNet cannot
    return train(net, lambda: net(features, target), first)
