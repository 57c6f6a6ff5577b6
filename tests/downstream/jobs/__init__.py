"""Short real jobs for the libraries built on MXNet. They import `mxnet`, so they run on gluonic and on MXNet alike.

A job is a generator that yields the arrays of each step. Weights and data come from NumPy, and so are equal on both.
"""
