"""Every event and handler, where MXNet's programs look for them."""

from gluonic.gluon.contrib.estimator._checkpoints import CheckpointHandler
from gluonic.gluon.contrib.estimator._events import (
    BatchBegin,
    BatchEnd,
    EpochBegin,
    EpochEnd,
    EventHandler,
    TrainBegin,
    TrainEnd,
)
from gluonic.gluon.contrib.estimator._logging import LoggingHandler
from gluonic.gluon.contrib.estimator._monitoring import EarlyStoppingHandler
from gluonic.gluon.contrib.estimator._routine import (
    GradientUpdateHandler,
    MetricHandler,
    StoppingHandler,
    ValidationHandler,
)

__all__ = [
    "BatchBegin",
    "BatchEnd",
    "CheckpointHandler",
    "EarlyStoppingHandler",
    "EpochBegin",
    "EpochEnd",
    "EventHandler",
    "GradientUpdateHandler",
    "LoggingHandler",
    "MetricHandler",
    "StoppingHandler",
    "TrainBegin",
    "TrainEnd",
    "ValidationHandler",
]
