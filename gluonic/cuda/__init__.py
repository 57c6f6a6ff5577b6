"""Tools for NVIDIA's GPUs."""

from gluonic.cuda import nvtx
