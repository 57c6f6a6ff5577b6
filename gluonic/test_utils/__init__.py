"""Helpers for testing networks and operators: comparisons, random inputs, gradient checks and data sets."""

# Test suites take the next modules from `from mxnet.test_utils import *`, so there is no `__all__`.
import logging
import os
import sys
import time

import numpy as np
import numpy.random as rnd
import numpy.testing as npt

import gluonic as mx
from gluonic.context import Context, Device
from gluonic.ndarray import NDArray, array
from gluonic.symbol import Symbol
from gluonic.test_utils._comparison import *  # noqa: F403
from gluonic.test_utils._datasets import *  # noqa: F403
from gluonic.test_utils._harness import *  # noqa: F403
from gluonic.test_utils._inputs import *  # noqa: F403
from gluonic.test_utils._statistics import *  # noqa: F403
from gluonic.test_utils._symbols import *  # noqa: F403
from gluonic.test_utils._training import *  # noqa: F403
from gluonic.util import get_cuda_compute_capability, getenv, setenv, use_np, use_np_default_dtype

long = int  # likewise
