"""1.9.1's experimental data sets and samplers."""

from gluonic.gluon.contrib.data import sampler, text
from gluonic.gluon.contrib.data.sampler import IntervalSampler

__all__ = ["IntervalSampler", "sampler", "text"]
