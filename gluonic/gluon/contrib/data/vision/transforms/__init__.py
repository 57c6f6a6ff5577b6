"""Transforms that move boxes with the image."""

from gluonic.gluon.contrib.data.vision.transforms import bbox
from gluonic.gluon.contrib.data.vision.transforms.bbox import *  # noqa: F403
