"""A block's `F.npx`: the operators of `npx`, on symbols."""

from gluonic.symbol.numpy_extension import image, random
from gluonic.symbol.numpy_extension._op import *  # noqa: F403
