"""Automatic differentiation: record operators on a tape, then run it backwards."""

from collections.abc import Sequence
from typing import Any

from gluonic._base.errors import MXNetError
from gluonic._ext import tape
from gluonic._ext.modes import current_trace, is_recording, is_training, set_recording, set_training
from gluonic._graph.history import recorded_graph
from gluonic.ndarray.ndarray import NDArray, differentiate, mark_variable

__all__ = [
    "Function",
    "backward",
    "get_symbol",
    "grad",
    "is_recording",
    "is_training",
    "mark_variables",
    "pause",
    "predict_mode",
    "record",
    "set_recording",
    "set_training",
    "train_mode",
]


class _Scope:
    """Sets the two switches for a `with` block. None leaves one as it is."""

    __slots__ = ("_before", "_recording", "_training")

    def __init__(self, recording: bool | None, training: bool) -> None:
        self._recording, self._training = recording, training
        self._before: list[tuple[bool, bool]] = []

    def __enter__(self) -> None:
        was_recording = is_recording() if self._recording is None else set_recording(self._recording)
        self._before.append((was_recording, set_training(self._training)))

    def __exit__(self, *exception: object) -> None:
        was_recording, was_training = self._before.pop()
        set_training(was_training)
        if self._recording is not None:
            set_recording(was_recording)


def record(train_mode: bool = True) -> _Scope:
    """Return a scope in which operators are recorded for `backward`, by default in training mode."""
    return _Scope(True, train_mode)


def pause(train_mode: bool = False) -> _Scope:
    """Return a scope in which nothing is recorded, by default in prediction mode."""
    return _Scope(False, train_mode)


def train_mode() -> _Scope:
    """Return a scope in which Dropout and BatchNorm behave as in training, whether or not it records."""
    return _Scope(None, True)


def predict_mode() -> _Scope:
    """Return a scope in which Dropout and BatchNorm behave as in prediction, whether or not it records."""
    return _Scope(None, False)


def _listed(arrays: Any) -> list[Any]:
    return list(arrays) if isinstance(arrays, list | tuple) else [arrays]


def mark_variables(variables: Any, gradients: Any, grad_reqs: str | Sequence[str] = "write") -> None:
    """Have `backward` write ('write') or add ('add') each variable's gradient to the matching array."""
    variables, gradients = _listed(variables), _listed(gradients)
    requests = [grad_reqs] * len(variables) if isinstance(grad_reqs, str) else grad_reqs
    if not len(variables) == len(gradients) == len(requests):
        raise MXNetError(
            f"mark_variables got {len(variables)} variables, {len(gradients)} gradients and {len(requests)} grad_reqs."
        )
    for variable, gradient, request in zip(variables, gradients, requests, strict=True):
        mark_variable(variable, gradient, request)


def _head_gradients(heads: list[NDArray], head_grads: Any) -> list[Any]:
    return [None] * len(heads) if head_grads is None else _listed(head_grads)


def backward(heads: Any, head_grads: Any = None, retain_graph: bool = False, train_mode: bool = True) -> None:
    """Compute the gradients of all marked arrays that the heads were recorded from.

    An operator's gradient follows the mode of its forward pass. `train_mode` is what a `Function` sees in its backward.
    """
    heads = _listed(heads)
    differentiate(heads, _head_gradients(heads, head_grads), None, retain_graph, False, train_mode)


def grad(
    heads: Any,
    variables: Any,
    head_grads: Any = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    train_mode: bool = True,
) -> Any:
    """Return a list of the heads' gradients, one for each variable, and leave every `.grad` as it is.

    With `create_graph` the results are recorded, so that they can be differentiated in turn.
    """
    heads, wanted = _listed(heads), _listed(variables)
    if not all(isinstance(variable, NDArray) and variable._is_tracked for variable in wanted):
        raise MXNetError("grad: a variable is not on the tape. Call attach_grad() on it before recording.")
    retain_graph = create_graph if retain_graph is None else retain_graph
    found = differentiate(heads, _head_gradients(heads, head_grads), wanted, retain_graph, create_graph, train_mode)
    results = []
    with _Scope(create_graph, train_mode):
        for variable, gradient in zip(wanted, found, strict=True):
            # A copy, since the tape may hand back a head gradient itself. Zeros stay on the tape, as functions of it.
            result = variable.zeros_like() if gradient is None else gradient.astype(variable.dtype)
            if create_graph and not result._is_tracked:
                result = result + variable.zeros_like()
            results.append(result._alias(type(variable), True))
    return results


def get_symbol(x: NDArray) -> Any:
    """Return the recorded computation of an array as a symbol."""
    from gluonic.symbol.symbol import Symbol  # symbols import this module, for their executors

    return Symbol([recorded_graph(x)])


class Function:
    """A differentiable function whose gradient you write. Subclass it, and define `forward` and `backward`.

    Neither is recorded. An instance serves one call, since it keeps what `forward` saves.
    """

    saved_tensors: tuple[NDArray, ...] = ()
    _used = False

    def save_for_backward(self, *args: NDArray) -> None:
        """Keep arrays in `saved_tensors`."""
        self.saved_tensors = args

    def forward(self, *inputs: Any) -> Any:
        """Compute the outputs."""
        raise NotImplementedError(f"{type(self).__name__} must define forward().")

    def backward(self, *output_grads: Any) -> Any:
        """Return a gradient for each input, given one for each output."""
        raise NotImplementedError(f"{type(self).__name__} must define backward().")

    def __call__(self, *inputs: Any) -> Any:
        name = type(self).__name__
        if current_trace():
            raise MXNetError(f"{name}: a Function runs Python in backward, so its block cannot be hybridized.")
        if self._used:
            raise MXNetError(f"{name}: each call of a Function needs an instance of its own.")
        self._used = True
        with _Scope(False, is_training()):
            result = self.forward(*inputs)
        arrays = [item for item in inputs if isinstance(item, NDArray)]
        if not (is_recording() and any(array._is_tracked for array in arrays)):
            return result

        outputs = [output.detach() for output in _listed(result)]  # `forward` may have returned an input
        blanks = [output.detach() for output in outputs]
        shapes = [array.shape for array in arrays]

        def gradients(incoming: list[NDArray | None]) -> list[NDArray | None]:
            given = (blank.zeros_like() if g is None else g for g, blank in zip(incoming, blanks, strict=True))
            outgoing = _listed(self.backward(*given))
            if len(outgoing) == len(inputs):
                outgoing = [g for g, item in zip(outgoing, inputs, strict=True) if isinstance(item, NDArray)]
            got = [shape if g is None else getattr(g, "shape", g) for g, shape in zip(outgoing, shapes, strict=False)]
            if got != shapes or len(outgoing) != len(shapes):
                raise MXNetError(
                    f"{name}.backward must return gradients of shapes {shapes}, but gave {len(outgoing)}: {got}."
                )
            return outgoing

        tape.record_call(arrays, outputs, gradients)
        return type(result)(outputs) if isinstance(result, list | tuple) else outputs[0]
