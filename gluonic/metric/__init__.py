"""Scores that accumulate over batches, as 1.9.1 defined them. `gluon.metric` has 2.0's, where they differ."""

from gluonic import ndarray
from gluonic.metric._base import (
    CompositeEvalMetric,
    CustomMetric,
    EvalMetric,
    alias,
    check_label_shapes,
    create,
    np,
    register,
)
from gluonic.metric._correlations import F1, MCC, PCC, PearsonCorrelation
from gluonic.metric._means import (
    MAE,
    MSE,
    RMSE,
    Accuracy,
    Caffe,
    CrossEntropy,
    Loss,
    NegativeLogLikelihood,
    Perplexity,
    TopKAccuracy,
    Torch,
)

__all__ = [name for name, value in globals().items() if callable(value)]
