"""One executor for each device, each with a slice of the batch."""

from __future__ import annotations

import itertools
import logging
from collections.abc import Mapping, Sequence
from typing import Any

from gluonic import ndarray as nd
from gluonic._base.context import Context
from gluonic._base.errors import MXNetValueError
from gluonic.executor import Executor
from gluonic.io.base import DataDesc, described
from gluonic.kvstore.base import listed, summed
from gluonic.ndarray.ndarray import NDArray
from gluonic.symbol.symbol import Symbol

__all__ = ["DataParallelExecutorGroup"]

_BINDINGS_KEPT = 8  # with their plans, for batches whose shapes come again


class DataParallelExecutorGroup:
    """Binds a symbol on each of `contexts`, whose shares of a batch are in proportion to `workload`.

    `param_arrays`, `grad_arrays` and the like have, for each name, a list with an array for each device. The
    parameters, their gradients and the auxiliary states are those of `shared_group`, if it is given.
    """

    _total_exec_bytes = 0  # temporaries belong to the memory pool, not to an executor

    def __init__(
        self,
        symbol: Symbol,
        contexts: Sequence[Context],
        workload: Sequence[float] | None,
        data_shapes: Any,
        label_shapes: Any,
        param_names: Sequence[str],
        for_training: bool,
        inputs_need_grad: bool,
        shared_group: DataParallelExecutorGroup | None = None,
        logger: Any = logging,
        fixed_param_names: Sequence[str] | None = None,
        grad_req: Any = "write",
        state_names: Sequence[str] | None = None,
        group2ctxs: Any = None,
    ) -> None:
        self.symbol, self.contexts, self.workload = symbol, list(contexts), workload or [1] * len(contexts)
        self.arg_names, self.aux_names = symbol.list_arguments(), symbol.list_auxiliary_states()
        self.output_names = symbol.list_outputs()
        self.param_names, self.fixed_param_names = list(param_names), list(fixed_param_names or ())
        self.state_names, self.logger = list(state_names or ()), logger
        self.for_training, self.inputs_need_grad = for_training, inputs_need_grad
        self.group2ctxs = _for_each_device(group2ctxs, len(contexts))
        self.grad_req = self._requests(grad_req, [desc.name for desc in described(data_shapes)])
        self.shared_data_arrays: list[dict[str, NDArray]] = (
            shared_group.shared_data_arrays if shared_group else [{} for _ in contexts]
        )
        self.output_layouts = [DataDesc.get_batch_axis(symbol[i].attr("__layout__")) for i in range(len(symbol))]
        self.execs: list[Executor] = []
        self.batch_size: int | None = None
        self._bindings: dict[Any, list[Executor]] = {}
        self.bind_exec(data_shapes, label_shapes, shared_group)

    def _requests(self, grad_req: Any, data_names: Sequence[str]) -> dict[str, str]:
        trained = set(self.param_names) - set(self.fixed_param_names) | set(data_names if self.inputs_need_grad else ())
        usual = grad_req if isinstance(grad_req, str) else "write"
        requests = {name: usual if name in trained else "null" for name in self.arg_names}
        if isinstance(grad_req, list | tuple) and len(grad_req) == len(self.arg_names):
            requests.update(zip(self.arg_names, grad_req, strict=True))
        elif isinstance(grad_req, Mapping):
            requests.update(grad_req)
        elif not isinstance(grad_req, str):
            raise ValueError(f"grad_req is {grad_req!r}: give a string, a dict, or one for each of {self.arg_names}.")
        return requests if self.for_training else dict.fromkeys(self.arg_names, "null")

    def decide_slices(self, data_shapes: Any) -> list[int]:
        """Share out the batch, and return each array's batch axis. An array without one goes whole to each device."""
        descs = described(data_shapes)
        axes = [DataDesc.get_batch_axis(desc.layout) if desc.shape else -1 for desc in descs]
        for desc, axis in zip(descs, axes, strict=True):
            if axis >= 0 and self.batch_size is None:
                self.batch_size, self.slices = desc.shape[axis], split_batch(desc.shape[axis], self.workload)
            elif axis >= 0 and desc.shape[axis] != self.batch_size and len(self.contexts) > 1:
                raise MXNetValueError(
                    f"The batch has {self.batch_size} samples, but {desc.name} has shape {desc.shape}."
                )
        return axes

    def bind_exec(
        self,
        data_shapes: Any,
        label_shapes: Any,
        shared_group: DataParallelExecutorGroup | None = None,
        reshape: bool = False,
    ) -> None:
        """Bind for these shapes. With `reshape`, the parameters stay the arrays that they are."""
        data, labels = described(data_shapes), described(label_shapes or ())
        self.batch_size, self.slices = None, [slice(None)] * len(self.contexts)
        axes = self.decide_slices(data + labels)
        if not reshape:
            self._bindings.clear()
        key = tuple((*desc, desc.dtype, desc.layout) for desc in data + labels)
        shared: Any = self if reshape else shared_group
        execs = self._bindings.pop(key, None) or [
            self._bind_one(slot, data + labels, axes, shared and shared.execs[slot])
            for slot in range(len(self.contexts))
        ]
        self._release()
        self.execs = self._bindings[key] = execs
        if len(self._bindings) > _BINDINGS_KEPT:
            del self._bindings[next(iter(self._bindings))]
        self.data_shapes, self.label_shapes = data, labels or None
        self.data_layouts, self.label_layouts = axes[: len(data)], axes[len(data) :]
        self.data_names, self.label_names = [desc.name for desc in data], [desc.name for desc in labels]
        self._collect_arrays()

    def _bind_one(self, slot: int, descs: list[DataDesc], axes: list[int], shared: Executor | None) -> Executor:
        shapes = {}
        for desc, axis in zip(descs, axes, strict=True):
            shape, rows = list(desc.shape), self.slices[slot]
            if axis >= 0 and len(self.contexts) > 1:
                shape[axis] = rows.stop - rows.start
            if desc.name in self.arg_names:
                shapes[desc.name] = tuple(shape)
        return self.symbol.simple_bind(
            self.contexts[slot],
            self.grad_req,
            {desc.name: desc.dtype for desc in descs},
            group2ctx=self.group2ctxs[slot],
            shared_arg_names=self.param_names,
            shared_exec=shared,
            shared_buffer=self.shared_data_arrays[slot],
            **shapes,  # type: ignore[arg-type]
        )

    def _collect_arrays(self) -> None:
        args, grads, states = (
            [getattr(each, kind) for each in self.execs] for kind in ("arg_dict", "grad_dict", "aux_dict")
        )

        def by_name(names: Sequence[str], dicts: list[dict[str, Any]]) -> list[list[Any]]:
            return [[arrays.get(name) for arrays in dicts] for name in names]

        self.data_arrays, self.label_arrays = (
            [list(zip(self.slices, arrays, strict=True)) for arrays in by_name(names, args)]
            for names in (self.data_names, self.label_names)
        )
        self.param_arrays, self.grad_arrays = by_name(self.param_names, args), by_name(self.param_names, grads)
        self.state_arrays, self.aux_arrays = by_name(self.state_names, args), by_name(self.aux_names, states)
        self.input_grad_arrays = by_name(self.data_names, grads) if self.inputs_need_grad else None

    def _release(self) -> None:
        """Free what the last forward pass saved for a backward one."""
        for executor in self.execs:
            executor._heads = None

    def reshape(self, data_shapes: Any, label_shapes: Any) -> None:
        """Bind for other shapes, and keep the parameters."""
        self.bind_exec(data_shapes, label_shapes, reshape=True)

    def set_params(
        self, arg_params: Mapping[str, NDArray], aux_params: Mapping[str, NDArray] | None, allow_extra: bool = False
    ) -> None:
        """Copy arrays to every device."""
        for executor in self.execs:
            executor.copy_params_from(arg_params, aux_params, allow_extra)

    def get_params(self, arg_params: Mapping[str, NDArray], aux_params: Mapping[str, NDArray]) -> None:
        """Write the mean over the devices into the given arrays."""
        groups = (arg_params, self.param_names, self.param_arrays), (aux_params, self.aux_names, self.aux_arrays)
        for targets, names, arrays in groups:
            for name, (first, *others) in zip(names, arrays, strict=True):
                if others and first.stype == "default":  # summing differences keeps equal copies exact
                    first = first + summed([x.as_in_context(first.context) - first for x in others]) / (len(others) + 1)
                first.copyto(targets[name])

    def forward(self, data_batch: Any, is_train: bool | None = None) -> None:
        """Run a batch, or a list with one for each device."""
        self._load(data_batch)
        for executor in self.execs:
            executor.forward(self.for_training if is_train is None else is_train)

    def _load(self, batch: Any) -> None:
        parts = ("data", self.data_arrays, self.data_layouts), ("label", self.label_arrays, self.label_layouts)
        for part, targets, axes in parts:
            if isinstance(batch, list):
                sources: Any = list(zip(*(getattr(each, part, None) or () for each in batch), strict=True))
            else:
                sources = getattr(batch, part, None) or ()
            if part == "data" and len(sources) != len(targets):
                raise MXNetValueError(f"The batch has {len(sources)} inputs, but the module takes {self.data_names}.")
            for source, places, axis in zip(sources, targets, axes, strict=False):
                for piece, (_, target) in zip(self._pieces(source, axis), places, strict=True):
                    if target is not None:
                        piece.copyto(target)

    def _pieces(self, source: Any, axis: int) -> Sequence[NDArray]:
        """Cut an array into each device's share, unless it is a list of those already."""
        if isinstance(source, list | tuple):
            return source
        source = source if isinstance(source, NDArray) else nd.array(source, dtype=source.dtype)
        if axis < 0 or len(self.contexts) == 1:
            return [source] * len(self.contexts)
        if axis == 0 and source.stype == "csr":
            return [source[rows] for rows in self.slices]
        return [nd.slice_axis(source, axis, rows.start, rows.stop) for rows in self.slices]

    def backward(self, out_grads: Any = None) -> None:
        """Compute the gradients. An output that is given none counts as a loss."""
        if not self.for_training:
            raise MXNetValueError("backward needs gradients: bind with for_training=True.")
        given = [] if out_grads is None else listed(out_grads)
        pieces = [self._pieces(grad, axis) for grad, axis in zip(given, self.output_layouts, strict=False)]
        for slot, executor in enumerate(self.execs):
            executor.backward([piece[slot].as_in_context(self.contexts[slot]) for piece in pieces])

    def get_output_shapes(self) -> list[tuple[str, tuple[int, ...]]]:
        """Return the name and shape of each output, for the whole batch."""
        given = {name: shape for name, shape in self.data_shapes + (self.label_shapes or []) if name in self.arg_names}
        known = {name: arrays[0].shape for name, arrays in zip(self.param_names, self.param_arrays, strict=True)}
        return list(zip(self.output_names, self.symbol.infer_shape(**known, **given)[1], strict=True))

    def get_outputs(self, merge_multi_context: bool = True, begin: int = 0, end: int | None = None) -> list[Any]:
        """Return the outputs: for the whole batch, or each as a list with an array for each device."""
        outputs = [list(arrays) for arrays in zip(*(executor.outputs for executor in self.execs), strict=True)]
        return (
            _merged(outputs[begin:end], self.output_layouts[begin:end]) if merge_multi_context else outputs[begin:end]
        )

    def get_input_grads(self, merge_multi_context: bool = True) -> list[Any]:
        """Return the gradients of the inputs, in the form of `get_outputs`."""
        if self.input_grad_arrays is None:
            raise MXNetValueError("The inputs have no gradients: bind with inputs_need_grad=True.")
        return _merged(self.input_grad_arrays, self.data_layouts) if merge_multi_context else self.input_grad_arrays

    def get_states(self, merge_multi_context: bool = True) -> list[Any]:
        """Return the arrays of `state_names`, in the form of `get_outputs`."""
        return _merged(self.state_arrays, [0] * len(self.state_arrays)) if merge_multi_context else self.state_arrays

    def set_states(self, states: Any = None, value: float | None = None) -> None:
        """Copy `states`, in either form of `get_states`, or else fill them with one number."""
        if (states is None) == (value is None):
            raise ValueError("set_states takes either states or a value.")
        for position, targets in enumerate(self.state_arrays):
            sources: Any = [value] * len(targets) if states is None else self._pieces(states[position], 0)
            for source, target in zip(sources, targets, strict=True):
                target[:] = source

    def update_metric(self, eval_metric: Any, labels: Any, pre_sliced: bool) -> None:
        """Score each device's outputs. With `pre_sliced`, `labels` has a list for each device."""
        if not pre_sliced:
            axes = itertools.chain(self.label_layouts, itertools.repeat(0))
            pieces = [self._pieces(label, axis) for label, axis in zip(labels or (), axes, strict=False)]
            labels = [[piece[slot] for piece in pieces] for slot in range(len(self.execs))]
        for executor, own in zip(self.execs, labels, strict=True):
            names = self.label_names or [f"label{number}" for number in range(len(own))]
            outputs = dict(zip(self.output_names, executor.outputs, strict=True))
            eval_metric.update_dict(dict(zip(names, own, strict=False)), outputs)

    def install_monitor(self, mon: Any) -> None:
        for executor in self.execs:
            mon.install(executor)


def split_batch(batch_size: int, workload: Sequence[float]) -> list[slice]:
    """Cut a batch into slices in proportion to the workloads."""
    sizes = [round(load * batch_size / sum(workload)) for load in workload]
    edges = [min(edge, batch_size) for edge in itertools.accumulate([0, *sizes[:-1]])] + [batch_size]
    if any(start >= stop for start, stop in itertools.pairwise(edges)):
        raise MXNetValueError(f"A batch of {batch_size} leaves one of {len(workload)} devices empty: use fewer.")
    return [slice(start, stop) for start, stop in itertools.pairwise(edges)]


def _merged(arrays: Sequence[Sequence[NDArray]], axes: Sequence[int]) -> list[NDArray]:
    return [
        nd.concat(*(part.as_in_context(parts[0].context) for part in parts), dim=axis)
        if axis >= 0 and parts[1:]
        else parts[0]
        for parts, axis in zip(arrays, axes, strict=False)
    ]


def _for_each_device(group2ctxs: Any, count: int) -> list[Any]:
    """Take a list of dicts from groups to devices, or one dict whose values may be lists."""
    if isinstance(group2ctxs, Mapping):
        choices = {group: listed(given) for group, given in group2ctxs.items()}
        if all(len(devices) in (1, count) for devices in choices.values()):
            return [
                {group: devices[slot % len(devices)] for group, devices in choices.items()} for slot in range(count)
            ]
    elif group2ctxs is None or len(group2ctxs) == count:
        return list(group2ctxs or [None] * count)
    raise ValueError(f"group2ctxs is {group2ctxs}: give one choice for all of the {count} contexts, or one for each.")
