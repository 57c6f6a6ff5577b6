"""Lowerings of the Fourier transforms, which are NumPy's."""

import numpy as np

from gluonic._backends.cpu.schedule import lowers
from gluonic._backends.schedule import Schedule
from gluonic._backends.views import View
from gluonic._primitives import Node
from gluonic._primitives.fourier import fourier, fourier_transpose


def _forward(x: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(np.fft.fft(x), np.complex128).view(np.float64)


def _transpose(x: np.ndarray) -> np.ndarray:
    return np.fft.ifft(x.astype(np.float64).view(np.complex128), norm="forward").real


@lowers(fourier, fourier_transpose)
def _fourier(schedule: Schedule, node: Node, x: View) -> list[View]:
    return schedule.run_on_host(node, _forward if node.primitive is fourier else _transpose, [x])
