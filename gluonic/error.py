"""The error classes."""

from gluonic._base.errors import MXNetError

__all__ = ["InternalError", "MXNetError"]


class InternalError(MXNetError):
    """A fault of the library, not of its caller."""

    def __init__(self, msg: str) -> None:
        super().__init__(msg)
