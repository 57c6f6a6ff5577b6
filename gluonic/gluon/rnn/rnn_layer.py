"""Whole recurrent layers, as one `RNN` operator."""

from collections import ChainMap
from collections.abc import Callable, Mapping
from typing import Any

from gluonic import ndarray as nd
from gluonic._formats.rnn import GATES, Packing
from gluonic.gluon.hybrid_block import HybridBlock
from gluonic.gluon.nn._common import _declare
from gluonic.gluon.parameter import Parameter, _MismatchError
from gluonic.gluon.rnn._base import RecurrentCell, made_state
from gluonic.gluon.rnn._composites import BidirectionalCell, HybridSequentialRNNCell
from gluonic.gluon.rnn._gated import GRUCell, LSTMCell, LSTMPCell, RNNCell
from gluonic.gluon.rnn._layer_files import FLAT, in_layout, unfused_path
from gluonic.gluon.rnn._modifiers import DropoutCell, checked_chance
from gluonic.gluon.rnn._sequences import has_data, is_merged, zero_states
from gluonic.initializer import RNNFused
from gluonic.util import api_level

__all__ = ["GRU", "LSTM", "RNN"]

_KINDS = ("i2h_weight", "h2h_weight", "i2h_bias", "h2h_bias", "h2r_weight")  # in the order that 1.9.1 lists them


class _OwnZeros(list[Any]):
    """States that the caller did not give, and so does not want back."""


class _RNNLayer(HybridBlock):
    """Its parameters are 1.9.1's matrices, such as `l0_i2h_weight`; or if it is made under API 2, one `rnn_param`."""

    def __init__(
        self,
        hidden_size: int,
        num_layers: int,
        layout: str,
        dropout: float,
        bidirectional: bool,
        input_size: int,
        i2h_weight_initializer: Any,
        h2h_weight_initializer: Any,
        i2h_bias_initializer: Any,
        h2h_bias_initializer: Any,
        mode: str,
        projection_size: int | None = None,
        h2r_weight_initializer: Any = None,
        lstm_state_clip_min: float | None = None,
        lstm_state_clip_max: float | None = None,
        lstm_state_clip_nan: bool = False,
        dtype: Any = "float32",
        use_sequence_length: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if layout not in ("TNC", "NTC"):
            raise ValueError(f"{type(self).__name__}: layout is {layout!r}: use 'TNC' or 'NTC'.")
        if mode not in GATES:
            raise ValueError(
                f"{type(self).__name__}: activation is {mode.removeprefix('rnn_')!r}: use 'relu' or 'tanh'."
            )
        if min(hidden_size, num_layers) < 1:
            raise ValueError(
                f"{type(self).__name__}: hidden_size {hidden_size} and num_layers {num_layers} must be 1 or more."
            )
        self._hidden_size, self._num_layers, self._projection_size = hidden_size, num_layers, projection_size or None
        self._mode, self._layout, self._dir, self._input_size = mode, layout, 1 + bool(bidirectional), input_size
        self._dropout, self._dtype = checked_chance(self, "dropout", dropout), dtype
        self._use_sequence_length = use_sequence_length
        self._clipping = {
            "lstm_state_clip_min": lstm_state_clip_min,
            "lstm_state_clip_max": lstm_state_clip_max,
            "lstm_state_clip_nan": lstm_state_clip_nan,
        }
        self._packing = Packing(mode, num_layers, hidden_size, bool(bidirectional), self._projection_size)
        given = i2h_weight_initializer, h2h_weight_initializer, i2h_bias_initializer, h2h_bias_initializer
        self._initializers = dict(zip(_KINDS, (*given, h2r_weight_initializer), strict=True))
        self._is_flat = api_level() == 2
        for name, shape in self._shapes(max(input_size, 0)).items():
            setattr(self, name, _declare(self, name, shape, self._initializer_of(name), dtype=dtype))

    def state_info(self, batch_size: int = 0) -> list[Any]:
        """Return each state's `shape`, `__layout__` and `dtype`."""
        widths = [self._projection_size or self._hidden_size] + [self._hidden_size] * (self._mode == "lstm")
        shapes = ((self._num_layers * self._dir, batch_size, width) for width in widths)
        return [{"shape": shape, "__layout__": "LNC", "dtype": self._dtype} for shape in shapes]

    def begin_state(self, batch_size: int = 0, func: Callable[..., Any] = nd.zeros, **kwargs: Any) -> list[Any]:
        """Return the first states, each made by `func(shape=…, dtype=…, **kwargs)`."""
        infos = enumerate(self.state_info(batch_size))
        return [made_state(self, func, f"{self.prefix}h0_{number}", info | kwargs) for number, info in infos]

    def __call__(self, inputs: Any, states: Any = None, sequence_length: Any = None, **kwargs: Any) -> Any:
        """Return the outputs; or given `states`, the outputs and the last states.

        Past a sample's `sequence_length` its outputs are zeros, and its states stay as they are.
        """
        if not is_merged(inputs):
            raise TypeError(f"{type(self).__name__} takes one array for all steps, not a {type(inputs).__name__}.")
        if has_data(inputs):
            self._check_axes(inputs)
        if states is None:
            states = _OwnZeros(zero_states(self.begin_state, inputs, self._layout.index("N")))
        else:
            states = [states] if is_merged(states) else list(states)
        if sequence_length is not None:
            return super().__call__(inputs, states, sequence_length, **kwargs)
        if self._use_sequence_length:
            raise ValueError(f"{type(self).__name__} was made with use_sequence_length=True: pass sequence_length.")
        return super().__call__(inputs, states, **kwargs)

    def hybrid_forward(self, F: Any, inputs: Any, states: Any, sequence_length: Any = None, **params: Any) -> Any:
        if len(states) != (count := 1 + (self._mode == "lstm")):
            raise ValueError(f"{type(self).__name__} takes {count} states, but got {len(states)}: see begin_state().")
        if self._is_flat:
            vector = params[FLAT]
        else:
            parts = [params[name].reshape(-1) for name in self._packing.shapes(0)]
            vector = F._internal._rnn_param_concat(*parts, dim=0)
        gives_states, swaps = not isinstance(states, _OwnZeros), self._layout == "NTC"
        results = F.RNN(
            F.swapaxes(inputs, dim1=0, dim2=1) if swaps else inputs,
            vector,
            states[0],
            states[1] if count == 2 else None,
            sequence_length,
            state_size=self._hidden_size,
            num_layers=self._num_layers,
            bidirectional=self._dir == 2,
            mode=self._mode,
            p=self._dropout,
            state_outputs=True,
            projection_size=self._projection_size,
            use_sequence_length=sequence_length is not None,
            **self._clipping,
        )
        outputs, *last_states = results
        outputs = F.swapaxes(outputs, dim1=0, dim2=1) if swaps else outputs
        return (outputs, last_states) if gives_states else outputs

    def infer_shape(self, inputs: Any, *args: Any, **kwargs: Any) -> None:
        """Give deferred parameters their shapes, for inputs like these."""
        self._check_axes(inputs)
        for name, shape in self._shapes(inputs.shape[2]).items():
            self._reg_params[name].shape = shape

    def cast(self, dtype: Any) -> None:
        super().cast(dtype)
        self._dtype = dtype

    def __repr__(self) -> str:
        details = [f"{self._known_input_size() or None} -> {self._hidden_size}", self._layout]
        details += [f"num_layers={self._num_layers}"] * (self._num_layers > 1)
        details += [f"dropout={self._dropout}"] * bool(self._dropout) + ["bidirectional"] * (self._dir == 2)
        return f"{type(self).__name__}({', '.join(details)})"

    def _check_axes(self, inputs: Any) -> None:
        size = self._known_input_size()
        if inputs.ndim != 3 or size not in (0, inputs.shape[2]):
            raise _MismatchError(
                f"{type(self).__name__} '{self.name}': the inputs have shape {inputs.shape}, but need the three axes "
                f"{self._layout}" + (f", with {size} features." if size else ".")
            )

    def _shapes(self, input_size: int) -> dict[str, tuple[int, ...]]:
        if self._is_flat:
            return {FLAT: (input_size and self._packing.size(input_size),)}
        shapes = self._packing.shapes(input_size)
        names = (
            f"{cell}_{kind}" for cell in dict.fromkeys(name.partition("_")[0] for name in shapes) for kind in _KINDS
        )
        return {name: shapes[name] for name in names if name in shapes}

    def _known_input_size(self) -> int:
        size = max((self._reg_params[FLAT if self._is_flat else "l0_i2h_weight"].shape or (0,))[-1], 0)
        return size and self._packing.input_size(size) if self._is_flat else size

    def _initializer_of(self, name: str) -> Any:
        if name != FLAT:
            return self._initializers[name.partition("_")[2]]
        return RNNFused(*self._packing, *self._initializers.values())

    def _paths(self) -> dict[str, str]:
        """Map each attribute to its key in files. 1.9.1 stores the matrices as those of a stack of cells."""
        own = () if self._is_flat else self._packing.shapes(0)
        return {name: unfused_path(name, self._packing) if name in own else name for name in self._reg_params}

    def _collect_params_with_prefix(self, prefix: str = "") -> dict[str, Parameter]:
        start = f"{prefix}." if prefix else ""
        renamed = {start + name: start + path for name, path in self._paths().items()}
        return {renamed.get(key, key): each for key, each in super()._collect_params_with_prefix(prefix).items()}

    def _share_by_path(self, shared: Mapping[str, Parameter], path: str) -> set[Parameter]:
        own = {path + name: shared[path + key] for name, key in self._paths().items() if path + key in shared}
        return super()._share_by_path(ChainMap(own, shared), path)  # type: ignore[arg-type]

    def _adapt_saved(self, saved: dict[str, Any], path: str, root_prefix: str) -> dict[str, Any]:
        prefix = self.params.prefix
        saved = in_layout(saved, self._packing, self._is_flat, path, (prefix, prefix.removeprefix(root_prefix)))
        return super()._adapt_saved(saved, path, root_prefix)

    def _lay_out_for(self, level: int) -> None:
        old = dict(self._reg_params)
        if self._is_flat == (level == 2) or any(parameter._data is None for parameter in old.values()):
            return
        first, size, self._is_flat = next(iter(old.values())), self._known_input_size(), level == 2
        values = self._adapt_saved({name: parameter._reduce() for name, parameter in old.items()}, "", "")
        contexts = first.list_ctx()
        for name, parameter in old.items():
            delattr(self, name)
            self._params.pop(parameter._unique_name, None)
            parameter._data = parameter._grad = None  # whoever still holds it gets an error, not stale values
        for name, shape in self._shapes(size).items():
            setattr(self, name, _declare(self, name, shape, self._initializer_of(name), dtype=first.dtype))
        for name, key in self._paths().items():
            made = self._reg_params[name]
            made.grad_req, made.lr_mult, made.wd_mult = first.grad_req, first.lr_mult, first.wd_mult
            made._load_init(values[key], contexts)
        self._clear_cached_op()

    def _unfuse(self) -> HybridSequentialRNNCell:
        """Return a stack of cells that computes the same. It shares the matrices, or has copies of `rnn_param`'s."""
        if self._clipping["lstm_state_clip_min"] is not None or self._clipping["lstm_state_clip_max"] is not None:
            raise ValueError(f"{type(self).__name__} clips its memory, which no cell does, so it cannot be unfused.")
        size = self._known_input_size()
        shapes = self._packing.shapes(size)
        values = self._packing.split(self._reg_params[FLAT].data().as_nd_ndarray(), size) if self._is_flat else {}

        def cell(name: str) -> RecurrentCell:
            made = self._new_cell(input_size=shapes[f"{name}_i2h_weight"][1], prefix=f"{name}_")
            for kind in list(made._reg_params):
                if self._is_flat:
                    made._reg_params[kind]._load_init(
                        values[f"{name}_{kind}"], self._reg_params[FLAT].list_ctx(), True, "saved"
                    )
                else:
                    setattr(made, kind, self._reg_params[f"{name}_{kind}"])
            return made

        stack = HybridSequentialRNNCell(prefix=self.prefix)
        with stack.name_scope():
            for layer in range(self._num_layers):
                if layer and self._dropout:
                    stack.add(DropoutCell(self._dropout))
                ahead = cell(f"l{layer}")
                stack.add(BidirectionalCell(ahead, cell(f"r{layer}")) if self._dir == 2 else ahead)
        return stack

    def _new_cell(self, **kwargs: Any) -> RecurrentCell:
        if self._projection_size:
            return LSTMPCell(self._hidden_size, self._projection_size, **kwargs)
        if self._mode in ("lstm", "gru"):
            return (LSTMCell if self._mode == "lstm" else GRUCell)(self._hidden_size, **kwargs)
        return RNNCell(self._hidden_size, self._mode.removeprefix("rnn_"), **kwargs)


class RNN(_RNNLayer):
    """Stacked Elman layers, with 'relu' or 'tanh', and `dropout` between them."""

    def __init__(
        self,
        hidden_size: int,
        num_layers: int = 1,
        activation: str = "relu",
        layout: str = "TNC",
        dropout: float = 0,
        bidirectional: bool = False,
        i2h_weight_initializer: Any = None,
        h2h_weight_initializer: Any = None,
        i2h_bias_initializer: Any = "zeros",
        h2h_bias_initializer: Any = "zeros",
        input_size: int = 0,
        dtype: Any = "float32",
        **kwargs: Any,
    ) -> None:
        super().__init__(
            hidden_size, num_layers, layout, dropout, bidirectional, input_size, i2h_weight_initializer,
            h2h_weight_initializer, i2h_bias_initializer, h2h_bias_initializer, f"rnn_{activation}", dtype=dtype,
            **kwargs,
        )  # fmt: skip


class LSTM(_RNNLayer):
    """Stacked LSTM layers, with `dropout` between them. The output may be projected, and the memory clipped."""

    def __init__(
        self,
        hidden_size: int,
        num_layers: int = 1,
        layout: str = "TNC",
        dropout: float = 0,
        bidirectional: bool = False,
        input_size: int = 0,
        i2h_weight_initializer: Any = None,
        h2h_weight_initializer: Any = None,
        i2h_bias_initializer: Any = "zeros",
        h2h_bias_initializer: Any = "zeros",
        projection_size: int | None = None,
        h2r_weight_initializer: Any = None,
        state_clip_min: float | None = None,
        state_clip_max: float | None = None,
        state_clip_nan: bool = False,
        dtype: Any = "float32",
        **kwargs: Any,
    ) -> None:
        super().__init__(
            hidden_size, num_layers, layout, dropout, bidirectional, input_size, i2h_weight_initializer,
            h2h_weight_initializer, i2h_bias_initializer, h2h_bias_initializer, "lstm", projection_size,
            h2r_weight_initializer, state_clip_min, state_clip_max, state_clip_nan, dtype, **kwargs,
        )  # fmt: skip


class GRU(_RNNLayer):
    """Stacked layers of gated recurrent units, with `dropout` between them."""

    def __init__(
        self,
        hidden_size: int,
        num_layers: int = 1,
        layout: str = "TNC",
        dropout: float = 0,
        bidirectional: bool = False,
        input_size: int = 0,
        i2h_weight_initializer: Any = None,
        h2h_weight_initializer: Any = None,
        i2h_bias_initializer: Any = "zeros",
        h2h_bias_initializer: Any = "zeros",
        dtype: Any = "float32",
        **kwargs: Any,
    ) -> None:
        super().__init__(
            hidden_size, num_layers, layout, dropout, bidirectional, input_size, i2h_weight_initializer,
            h2h_weight_initializer, i2h_bias_initializer, h2h_bias_initializer, "gru", dtype=dtype, **kwargs,
        )  # fmt: skip
