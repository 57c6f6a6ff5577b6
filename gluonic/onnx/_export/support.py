"""The operators that have no ONNX form, whatever their attributes."""

from gluonic._operators.registry import OPERATORS, Operator, load_numpy_operators

_TRAINING = {"updates", "update_rules", "adam_variants"}  # modules of operators
_LACKING = """
"""


def is_supported(operator: Operator) -> bool:
    return operator.name not in _LACKING.split() and operator.body.__module__.rpartition(".")[2] not in _TRAINING


def supported_names() -> list[str]:
    load_numpy_operators()
    return sorted(name for name, operator in OPERATORS.items() if is_supported(operator))
