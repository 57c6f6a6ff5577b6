"""`symbol.contrib` under its former path."""

from gluonic.symbol.contrib import *  # noqa: F403
