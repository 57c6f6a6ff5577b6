"""The functions of `linalg` that MXNet 1.9.1 hands to NumPy. Here they are `linalg`'s own, and have gradients."""

from gluonic.numpy.linalg import cond, matrix_power, multi_dot

__all__ = ["cond", "matrix_power", "multi_dot"]
