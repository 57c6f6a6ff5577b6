"""Experimental data: 1.9.1's corpora and sampler, and 2.0's loaders of images."""

from gluonic._base.lazy import lazy_attributes as _lazy_attributes
from gluonic.gluon.contrib.data import sampler, text
from gluonic.gluon.contrib.data.sampler import IntervalSampler

__all__ = ["IntervalSampler", "sampler", "text", "vision"]

__getattr__ = _lazy_attributes(__name__, {"vision": "gluon.contrib.data.vision"})
