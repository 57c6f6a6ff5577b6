"""`ndarray.contrib` under its former path."""

from gluonic.ndarray.contrib import *  # noqa: F403
