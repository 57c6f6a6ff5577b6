"""Reading and augmenting images, which are arrays of (height, width, channels). Sizes are (width, height)."""

import sys as _sys

from gluonic.image._augmenters import *  # noqa: F403
from gluonic.image._det_augmenters import *  # noqa: F403
from gluonic.image._det_iterator import ImageDetIter
from gluonic.image._functions import *  # noqa: F403
from gluonic.image._functions import _get_interp_method
from gluonic.image._iterator import ImageIter

image = detection = _sys.modules[__name__]  # MXNet's two submodules
