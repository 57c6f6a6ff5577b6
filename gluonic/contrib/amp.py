"""`gluonic.amp`, where MXNet 1.9.1 has it."""

from gluonic.amp import *  # noqa: F403
from gluonic.amp import amp, loss_scaler  # noqa: F401
