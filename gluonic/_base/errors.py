"""The exceptions that gluonic raises."""


class MXNetError(RuntimeError):
    """A bad shape, dtype, attribute, device or file, or a failure inside a kernel."""


class MXNetIndexError(MXNetError, IndexError):
    """An index out of range: programs catch it under either name."""


class MXNetMemoryError(MXNetError, MemoryError):
    """An array that does not fit in memory."""


class MXNetValueError(MXNetError, ValueError):
    """An argument that MXNet refuses with the one exception in some places, and with the other elsewhere."""


class MXNetTypeError(MXNetError, TypeError):
    """An argument of a kind that an operator cannot take."""


class MXNetNotImplementedError(MXNetError, NotImplementedError):
    """An option of NumPy's that arrays here do not have."""


class MXNetShapeError(MXNetError, AssertionError):
    """A parameter or a gradient does not fit its data. MXNet 2.0's layers assert that it does."""
