"""The error class, and the groups of types that libraries test against."""

import numpy as np

from gluonic._base.errors import MXNetError

string_types = (str,)
integer_types = (int, np.int32, np.int64)
numeric_types = (float, int, np.generic)
mx_real_t = np.float32

__all__ = ["MXNetError", "integer_types", "mx_real_t", "numeric_types", "string_types"]
