"""Blocks that prepare images of (height, width, channels). Further arguments, such as labels, pass through."""

from gluonic.gluon.data.vision.transforms._colour import *  # noqa: F403
from gluonic.gluon.data.vision.transforms._composing import *  # noqa: F403
from gluonic.gluon.data.vision.transforms._geometry import *  # noqa: F403
