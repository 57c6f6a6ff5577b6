"""`gluonic.onnx`, where MXNet 1.x has it."""

from gluonic.onnx import export_model, get_model_metadata, import_model, import_to_gluon

get_model_metadata_, import_model_, import_to_gluon_ = get_model_metadata, import_model, import_to_gluon

__all__ = ["export_model", "get_model_metadata", "import_model", "import_to_gluon"]
