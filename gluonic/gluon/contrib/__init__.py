"""What 1.9.1 kept apart as experimental. 2.0 moved most of it to `gluon.nn` and `gluon.rnn`: both paths work."""

from gluonic._base.lazy import lazy_attributes as _lazy_attributes

__all__ = ["cnn", "data", "estimator", "nn", "rnn"]

__getattr__ = _lazy_attributes(__name__, {name: f"gluon.contrib.{name}" for name in __all__})
