"""A training loop, and handlers for its events."""

from gluonic.gluon.contrib.estimator import batch_processor, estimator, event_handler
from gluonic.gluon.contrib.estimator.batch_processor import BatchProcessor
from gluonic.gluon.contrib.estimator.estimator import Estimator
from gluonic.gluon.contrib.estimator.event_handler import *  # noqa: F403
