"""The lists of operators, and the policy that they make together with the user's."""

from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

from gluonic._base import dtypes
from gluonic._base.dtypes import DType
from gluonic._base.errors import MXNetError, MXNetValueError
from gluonic._operators import attributes
from gluonic._operators.casting import Policy
from gluonic._operators.registry import Operator, find
from gluonic.amp import lists

Names: TypeAlias = Iterable[str] | None
Conditions: TypeAlias = Iterable[Sequence[Any]] | None


class SettingError(MXNetValueError, AssertionError):
    """A dtype or a list that mixed precision cannot take. MXNet asserted these."""


def half_dtype(target_dtype: Any) -> DType:
    try:
        if dtypes.is_half(dtype := dtypes.as_dtype(target_dtype)):
            return dtype
    except MXNetError:
        pass
    raise SettingError(f"AMP: target_dtype must be 'float16' or 'bfloat16', not {target_dtype!r}.")


def _listed(target_dtype: Any, name: str) -> Any:
    kind = "bf16" if dtypes.is_bfloat16(half_dtype(target_dtype)) else "fp16"
    return getattr(getattr(lists, f"symbol_{kind}"), name.format(half=kind.upper()))


def list_lp16_ops(target_dtype: Any) -> list[str]:
    """Return the operators whose inputs are cast to half precision."""
    return _listed(target_dtype, "{half}_FUNCS")


def list_fp32_ops(target_dtype: Any) -> list[str]:
    """Return the operators whose inputs are cast to float32."""
    return _listed(target_dtype, "FP32_FUNCS")


def list_lp16_fp32_ops(target_dtype: Any) -> list[str]:
    """Return the operators that take their inputs as they come."""
    return _listed(target_dtype, "{half}_FP32_FUNCS")


def list_conditional_fp32_ops(target_dtype: Any) -> list[tuple[str, str, list[str]]]:
    """Return each operator that needs float32 for some values of an attribute, with that attribute and those values."""
    return _listed(target_dtype, "CONDITIONAL_FP32_FUNCS")


def list_widest_type_cast(target_dtype: Any) -> list[str]:
    """Return the operators whose inputs are cast to the widest of their dtypes."""
    return _listed(target_dtype, "WIDEST_TYPE_CASTS")


def list_loss_output_functions(target_dtype: Any) -> list[str]:
    """Return the operators that make their own gradient, and ignore the one that comes in."""
    return _listed(target_dtype, "LOSS_OUTPUT_FUNCTIONS")


def list_lp16_use_fp32_params(target_dtype: Any) -> dict[str, list[str]] | None:
    """Return the inputs that stay in float32 beside bfloat16 data, by operator. As in MXNet, None for float16."""
    return _listed(target_dtype, "BF16_USE_FP32_PARAMS") if dtypes.is_bfloat16(half_dtype(target_dtype)) else None


def as_names(given: Names, what: str) -> list[str]:
    names = list(given or ()) if isinstance(given, Iterable | None) and not isinstance(given, str) else None
    if names is None or not all(isinstance(name, str) for name in names):
        raise SettingError(f"AMP: the {what} must be a list of names, not {given!r}.")
    return names


def _operator(name: str) -> Operator:
    try:
        return find(name)
    except MXNetError as error:
        raise SettingError(f"AMP: {error} Use the names in symbol files, as list_lp16_ops() gives them.") from None


def first_names(given: Names) -> frozenset[str]:
    return frozenset(_operator(name).name for name in as_names(given, "operators"))


def _conditions(given: Conditions) -> frozenset[tuple[str, str, str]]:
    found = set()
    for condition in given or ():
        match condition:
            case (str(name), str(key), [*values]):
                operator = _operator(name)
            case _:
                raise SettingError(f"AMP: a condition is (operator, attribute, [values]), not {condition!r}.")
        if key not in operator.attributes or attributes.is_run_time(operator.attributes[key].annotation):
            raise SettingError(f"AMP: {name} has no attribute {key!r} that a condition could test.")
        parse, wanted = attributes.parser_for(operator.attributes[key].annotation)
        try:
            found |= {(operator.name, key, attributes.as_text(parse(value))) for value in values}
        except (TypeError, ValueError):
            raise SettingError(f"AMP: {name}'s {key} is {wanted}, but a condition lists {values}.") from None
    return frozenset(found)


def policy_for(target_dtype: Any, low_ops: Names, fp32_ops: Names, conditional_fp32_ops: Conditions) -> Policy:
    """Each list that is given takes the place of the default one, and takes its operators out of the other defaults."""
    dtype = half_dtype(target_dtype)
    low, full, conditions = first_names(low_ops), first_names(fp32_ops), _conditions(conditional_fp32_ops)
    if twice := full & (low | {name for name, _, _ in conditions}):
        raise SettingError(f"AMP: {', '.join(sorted(twice))} cannot be both in fp32_ops and in another list.")
    if exact := [name for name in sorted(low) if find(name).precision == "exact"]:
        raise SettingError(
            f"AMP: {', '.join(exact)} must stay in float32, since half precision rounds indices and boxes."
        )
    if conditional_fp32_ops is None:
        conditions = _conditions(list_conditional_fp32_ops(dtype))
    if fp32_ops is None:
        full = first_names(list_fp32_ops(dtype)) - low
    if low_ops is None:
        low = first_names(list_lp16_ops(dtype)) - full
    return Policy(dtype, low, full, first_names(list_widest_type_cast(dtype)) - low - full, conditions)
