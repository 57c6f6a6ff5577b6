"""Layers, where 1.9.1 has them."""

from gluonic.gluon.contrib.nn.basic_layers import *  # noqa: F403
from gluonic.gluon.contrib.nn.basic_layers import __all__ as __all__
