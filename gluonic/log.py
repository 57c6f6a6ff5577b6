"""Loggers whose lines begin with the level's initial, the time and the place of the call."""

import logging
import warnings
from logging import CRITICAL, DEBUG, ERROR, INFO, NOTSET, WARNING

__all__ = ["CRITICAL", "DEBUG", "ERROR", "INFO", "NOTSET", "WARNING", "getLogger", "get_logger"]

_FORMATTER = logging.Formatter(
    "%(levelname).1s%(asctime)s %(process)d %(pathname)s:%(funcName)s:%(lineno)d] %(message)s", "%m%d %H:%M:%S"
)


def get_logger(
    name: str | None = None, filename: str | None = None, filemode: str | None = None, level: int = WARNING
) -> logging.Logger:
    """Return a logger. The first call for a name gives it a level, and sends it to a file or to standard error."""
    logger = logging.getLogger(name)
    if name is not None and all(handler.formatter is not _FORMATTER for handler in logger.handlers):
        handler = logging.FileHandler(filename, filemode or "a") if filename else logging.StreamHandler()
        handler.setFormatter(_FORMATTER)
        logger.addHandler(handler)
        logger.setLevel(level)
    return logger


def getLogger(
    name: str | None = None, filename: str | None = None, filemode: str | None = None, level: int = WARNING
) -> logging.Logger:
    """The former name of `get_logger`."""
    warnings.warn("Call get_logger in place of getLogger.", DeprecationWarning, stacklevel=2)
    return get_logger(name, filename, filemode, level)
