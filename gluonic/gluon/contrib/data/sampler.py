"""The 1.9.1 path of `gluon.data.IntervalSampler`."""

from gluonic.gluon.data.sampler import IntervalSampler

__all__ = ["IntervalSampler"]
