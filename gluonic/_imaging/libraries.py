"""Choosing between OpenCV and Pillow, neither of which is imported before it is needed."""

import functools
import importlib
import os
import sys
from typing import Any, TypeAlias

import numpy as np

from gluonic._base import settings
from gluonic._base.errors import MXNetError

Picture: TypeAlias = np.ndarray[Any, Any]


@functools.cache
def opencv() -> Any:
    """Return the module `cv2`, or None if Pillow and NumPy are to do its work."""
    _keep_freed_pictures()
    wanted = settings.image_library()
    try:
        return None if wanted == "pillow" else importlib.import_module("cv2")
    except ImportError as error:
        if wanted == "opencv":
            raise MXNetError(f"OpenCV cannot be imported: {error}. Install opencv-python-headless.") from error
        return None


def _keep_freed_pictures() -> None:
    """Once glibc has freed a block this large it keeps smaller ones, and a picture no longer faults in fresh pages."""
    np.empty(1 << 24, np.uint8)


def preload() -> None:
    """Import the decoder before a fork, or every worker would, in every pass."""
    if not opencv():
        importlib.import_module("PIL.Image").preinit()


def use_one_thread() -> None:
    """For a forked worker, which has none of OpenCV's threads. Unlike 1, a count of 0 does not try to join them."""
    os.environ["OPENCV_FOR_THREADS_NUM"] = "1"
    if module := sys.modules.get("cv2"):
        module.setNumThreads(0)
