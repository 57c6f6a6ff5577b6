"""gluonic runs programs and model files written for Apache MXNet."""

__version__ = "0.1.0"
