"""What the operators declare of their precision."""

from gluonic._operators.registry import OPERATORS, Operator, load_numpy_operators


def _operators() -> list[Operator]:
    load_numpy_operators()
    return [operator for name, operator in sorted(OPERATORS.items()) if name == operator.name]


def of_class(*precisions: str) -> list[str]:
    return [operator.name for operator in _operators() if operator.precision in precisions and not operator.float32_if]


def conditions() -> list[tuple[str, str, list[str]]]:
    return [(each.name, key, list(texts)) for each in _operators() for key, texts in each.float32_if.items()]


def loss_outputs() -> list[str]:
    return [operator.name for operator in _operators() if operator.is_loss_output]


def float32_parameters() -> dict[str, list[str]]:
    """Return the inputs that stay in float32 when their operator's data does not."""
    return {operator.name: operator.input_names[1:] for operator in _operators() if operator.state}
