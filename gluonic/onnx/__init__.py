"""ONNX models: out of symbols, and into them. The functions need the package `onnx`."""

from gluonic.onnx._export.model import export_model, get_operator_support

__all__ = ["export_model", "get_operator_support"]
