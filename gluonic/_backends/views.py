"""Where a value lives: a buffer, and strides into it. Every step of a new plan makes several, so they are compiled."""

from gluonic._ext.views import Buffer, View, memory_order

__all__ = ["Buffer", "View", "memory_order"]
