"""Distributions with gradients, their transformations, and blocks that gather losses as they run."""

from gluonic.gluon.probability.block import StochasticBlock, StochasticSequential
from gluonic.gluon.probability.distributions import *  # noqa: F403
from gluonic.gluon.probability.transformation import *  # noqa: F403
