"""ONNX models: out of symbols, and into them. The functions need the package `onnx`."""

from gluonic.onnx._export.model import export_model, get_operator_support
from gluonic.onnx._importing import get_model_metadata, import_model, import_to_gluon

__all__ = ["export_model", "get_model_metadata", "get_operator_support", "import_model", "import_to_gluon"]
