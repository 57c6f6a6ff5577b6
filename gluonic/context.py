"""Devices. `Device` and `current_device` are 2.0's names."""

from gluonic._base.context import Context, cpu, cpu_pinned, current_context, gpu, gpu_memory_info, num_gpus

Device = Context
current_device = current_context

__all__ = [
    "Context",
    "Device",
    "cpu",
    "cpu_pinned",
    "current_context",
    "current_device",
    "gpu",
    "gpu_memory_info",
    "num_gpus",
]
