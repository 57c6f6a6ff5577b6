"""Ready-made loaders of images, and transforms that move boxes with the image."""

from gluonic.gluon.contrib.data.vision import dataloader, transforms
from gluonic.gluon.contrib.data.vision.dataloader import *  # noqa: F403
from gluonic.gluon.contrib.data.vision.transforms.bbox import *  # noqa: F403
