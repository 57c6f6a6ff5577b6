"""Rules that update weights from their gradients."""

from gluonic.optimizer import contrib
from gluonic.optimizer.adagrad import AdaDelta, AdaGrad, Ftrl, RMSProp
from gluonic.optimizer.adam import FTML, LAMB, LANS, AdaBelief, Adam, Adamax, AdamW, Nadam
from gluonic.optimizer.base import Optimizer, create, register
from gluonic.optimizer.sgd import DCASGD, LARS, LBSGD, NAG, SGD, SGLD, Signum, Test, ccSGD
from gluonic.optimizer.updater import Updater, get_updater

__all__ = [name for name, value in globals().items() if callable(value)]
