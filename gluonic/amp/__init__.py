"""Automatic mixed precision: products in float16 or bfloat16, and all that needs the digits in float32."""

from gluonic.amp import amp, lists, loss_scaler
from gluonic.amp.amp import *  # noqa: F403
from gluonic.amp.amp import __all__
