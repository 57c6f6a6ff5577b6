"""Following a module's training in Jupyter."""

from gluonic.notebook import callback
