"""Turning mixed precision on: for the whole process, or for a scope. MXNet's programs find all of AMP here too."""

import contextlib
from collections.abc import Iterator
from typing import Any

from gluonic._ext import modes
from gluonic._operators import casting
from gluonic.amp import lists
from gluonic.amp._conversion import convert_bucketing_module, convert_hybrid_block, convert_model, convert_symbol
from gluonic.amp._policies import (
    Conditions,
    Names,
    list_conditional_fp32_ops,
    list_fp32_ops,
    list_loss_output_functions,
    list_lp16_fp32_ops,
    list_lp16_ops,
    list_lp16_use_fp32_params,
    list_widest_type_cast,
    policy_for,
)
from gluonic.amp._training import init_trainer, scale_loss, unscale

__all__ = [
    "autocast",
    "convert_bucketing_module",
    "convert_hybrid_block",
    "convert_model",
    "convert_symbol",
    "init",
    "init_trainer",
    "list_conditional_fp32_ops",
    "list_fp32_ops",
    "list_loss_output_functions",
    "list_lp16_fp32_ops",
    "list_lp16_ops",
    "list_lp16_use_fp32_params",
    "list_widest_type_cast",
    "lists",
    "scale_loss",
    "unscale",
]


def __getattr__(name: str) -> bool:
    if name == "_amp_initialized":  # GluonNLP reads it to choose a mask value that float16 can hold
        return modes.casting_policy() is not None
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def init(
    target_dtype: Any = "float16",
    target_precision_ops: Names = None,
    conditional_fp32_ops: Conditions = None,
    fp32_ops: Names = None,
    layout_optimization: bool = False,
) -> None:
    """Cast the inputs of all operators from now on, in every thread. Parameters stay in float32.

    A list that is given replaces the default one: the operators to run in `target_dtype`, those that need float32 for
    some values of an attribute, and those that always do. `layout_optimization` is a hint: plans choose the layouts.
    """
    modes.set_default_casting_policy(policy_for(target_dtype, target_precision_ops, fp32_ops, conditional_fp32_ops))


@contextlib.contextmanager
def autocast(
    target_dtype: Any = "float16",
    target_precision_ops: Names = None,
    conditional_fp32_ops: Conditions = None,
    fp32_ops: Names = None,
    *,
    enabled: bool = True,
) -> Iterator[None]:
    """Do as `init` does, but for a `with` block or a decorated function, in this thread. Or suspend it there."""
    policy = policy_for(target_dtype, target_precision_ops, fp32_ops, conditional_fp32_ops)
    with casting.using(policy if enabled else None):
        yield
