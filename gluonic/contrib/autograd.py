"""MXNet's first interface to autograd, in which one switch turns on both recording and training."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from gluonic import autograd as _autograd
from gluonic.autograd import mark_variables
from gluonic.ndarray.ndarray import NDArray

__all__ = [
    "TrainingStateScope",
    "backward",
    "compute_gradient",
    "grad",
    "grad_and_loss",
    "mark_variables",
    "set_is_training",
    "test_section",
    "train_section",
]


def set_is_training(is_train: bool) -> bool:
    """Turn recording and training mode on or off, and return whether this thread was recording."""
    _autograd.set_training(is_train)
    return _autograd.set_recording(is_train)


class TrainingStateScope:
    """Turns recording and training mode on or off for a `with` block."""

    def __init__(self, enter_state: bool) -> None:
        self._scope = _autograd.record() if enter_state else _autograd.pause()

    def __enter__(self) -> None:
        self._scope.__enter__()

    def __exit__(self, *exception: object) -> None:
        self._scope.__exit__(*exception)


def train_section() -> TrainingStateScope:
    """Return a scope that records, in training mode."""
    return TrainingStateScope(True)


def test_section() -> TrainingStateScope:
    """Return a scope that does not record, in prediction mode."""
    return TrainingStateScope(False)


def backward(outputs: Any, out_grads: Any = None, retain_graph: bool = False) -> None:
    """Compute the gradients of all marked arrays that the outputs were recorded from."""
    _autograd.backward(outputs, out_grads, retain_graph)


def compute_gradient(outputs: Any) -> None:
    """The former name of `backward`."""
    backward(outputs)


def grad_and_loss(func: Callable[..., Any], argnum: int | Sequence[int] | None = None) -> Callable[..., Any]:
    """Return a function giving the gradients of `func` for the arguments `argnum`, by default all, and its value."""

    @functools.wraps(func)
    def differentiated(*args: Any) -> tuple[list[NDArray], Any]:
        positions = range(len(args)) if argnum is None else [argnum] if isinstance(argnum, int) else argnum
        variables = [args[position] for position in positions]
        if not all(isinstance(variable, NDArray) for variable in variables):
            raise TypeError("Only arrays have gradients: leave the other arguments out of argnum.")
        for variable in variables:
            variable.attach_grad()
        with train_section():
            outputs = func(*args)
        backward(outputs)
        return [variable.grad for variable in variables], outputs

    return differentiated


def grad(func: Callable[..., Any], argnum: int | Sequence[int] | None = None) -> Callable[..., list[NDArray]]:
    """Return a function that gives only the gradients of `grad_and_loss`."""
    both = grad_and_loss(func, argnum)
    return functools.wraps(func)(lambda *args: both(*args)[0])
