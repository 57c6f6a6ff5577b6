"""Rules that update weights from their gradients."""

from gluonic.optimizer.adam import Adam
from gluonic.optimizer.base import Optimizer, create, register
from gluonic.optimizer.sgd import SGD
from gluonic.optimizer.updater import Updater, get_updater

__all__ = ["SGD", "Adam", "Optimizer", "Updater", "create", "get_updater", "register"]
