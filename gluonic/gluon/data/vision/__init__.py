"""Data sets of images, and transforms for them."""

from gluonic.gluon.data.vision import datasets, transforms
from gluonic.gluon.data.vision.datasets import *  # noqa: F403
