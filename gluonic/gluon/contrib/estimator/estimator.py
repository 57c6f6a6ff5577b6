"""The training loop."""

import copy
import itertools
import logging
import sys
import warnings
from collections.abc import Sequence
from typing import Any

from gluonic._base.context import Context, current_context, one_device, require_usable
from gluonic._base.errors import MXNetError
from gluonic.gluon.base_block import Block
from gluonic.gluon.contrib.estimator._events import (
    Progress,
    as_list,
    count_or_none,
    listed_handlers,
    listed_metrics,
)
from gluonic.gluon.contrib.estimator.batch_processor import BatchProcessor
from gluonic.gluon.contrib.estimator.event_handler import (
    BatchBegin,
    BatchEnd,
    CheckpointHandler,
    EarlyStoppingHandler,
    EpochBegin,
    EpochEnd,
    EventHandler,
    GradientUpdateHandler,
    LoggingHandler,
    MetricHandler,
    StoppingHandler,
    TrainBegin,
    TrainEnd,
    ValidationHandler,
)
from gluonic.gluon.data import DataLoader
from gluonic.gluon.loss import Loss, SoftmaxCrossEntropyLoss
from gluonic.gluon.parameter_dict import ParameterDict
from gluonic.gluon.trainer import Trainer
from gluonic.initializer import Uniform
from gluonic.metric import Accuracy, EvalMetric
from gluonic.metric import Loss as LossMetric
from gluonic.util import api_level

__all__ = ["Estimator"]

_EVENTS = TrainBegin, EpochBegin, BatchBegin, BatchEnd, EpochEnd, TrainEnd


class _UnusableDeviceError(MXNetError, AssertionError):
    """Programs catch it under either name."""


class Estimator:
    """Trains and validates a network, and calls event handlers as it goes.

    Without `train_metrics` it scores the loss, and for softmax cross-entropy the accuracy before it. `val_metrics`,
    `val_net` and `val_loss` default to those of the training. `context` and `device` are one argument.
    """

    logger: logging.Logger = None  # type: ignore[assignment]
    max_epoch: int | None = None
    max_batch: int | None = None
    batch_axis = 0
    _resumed = Progress()  # where this `fit` began, which a checkpoint moves on
    _cut_short = False  # whether the training is stopping within an epoch
    _is_evaluating = False

    def __init__(
        self,
        net: Block,
        loss: Loss,
        train_metrics: Any = None,
        val_metrics: Any = None,
        initializer: Any = None,
        trainer: Trainer | None = None,
        context: Any = None,
        val_net: Block | None = None,
        val_loss: Loss | None = None,
        batch_processor: BatchProcessor | None = None,
        *,
        device: Any = None,
    ) -> None:
        self.net, self.val_net = net, net if val_net is None else val_net
        self.loss, self.val_loss = loss, loss if val_loss is None else val_loss
        self.batch_processor = BatchProcessor() if batch_processor is None else batch_processor
        self._check_parts(trainer)
        self.device = self._devices(one_device(context, device))
        self._train_metrics, self._val_metrics = listed_metrics(train_metrics), listed_metrics(val_metrics)
        self._complete_metrics()
        self.logger = logging.Logger("Estimator", logging.INFO)  # its own, so that its handlers go with it
        self.logger.addHandler(logging.StreamHandler(sys.stdout))
        self._initialize(initializer)
        if trainer is None:
            warnings.warn("No trainer specified: the Estimator takes SGD, at learning rate 0.001.", stacklevel=2)
            trainer = Trainer(net.collect_params(), "sgd", {"learning_rate": 0.001})
        self.trainer = trainer

    @property
    def train_metrics(self) -> list[EvalMetric]:
        return self._train_metrics

    @property
    def val_metrics(self) -> list[EvalMetric]:
        return self._val_metrics

    @property
    def context(self) -> list[Context]:
        """1.9.1's name for `device`."""
        return self.device

    @context.setter
    def context(self, devices: list[Context]) -> None:
        self.device = devices

    def fit(
        self,
        train_data: DataLoader,
        val_data: DataLoader | None = None,
        epochs: int | None = None,
        event_handlers: Any = None,
        batches: int | None = None,
        batch_axis: int = 0,
    ) -> None:
        """Train for a number of `epochs` or of `batches`. A handler takes the place of the default one of its class."""
        _require_loader("train_data", train_data)
        if val_data is not None:
            _require_loader("val_data", val_data)
        self.max_epoch, self.max_batch = count_or_none("epochs", epochs), count_or_none("batches", batches)
        if (self.max_epoch is None) == (self.max_batch is None):
            raise ValueError(f"fit got epochs={epochs} and batches={batches}: give exactly one, above 0.")
        self.batch_axis, self._resumed = batch_axis, Progress()
        handlers = self._prepare_default_handlers(val_data, event_handlers)
        train_begin, epoch_begin, batch_begin, batch_end, epoch_end, train_end = self._categorize_handlers(handlers)

        self._notify(train_begin, "train_begin")
        done = self._resumed.batches_into_epoch
        while True:
            self._cut_short = False
            self._notify(epoch_begin, "epoch_begin")
            for batch in itertools.islice(train_data, done, None):
                done += 1
                if self._process(self.batch_processor.fit_batch, batch, batch_axis, batch_begin, batch_end):
                    is_last = any(getattr(handler, "stop_training", False) for handler in batch_end)
                    self._cut_short = is_last and done != _length(train_data)
                    break
            if not done:
                raise ValueError("train_data gave no batch. Is the data set empty, or smaller than a discarded batch?")
            if self._notify(epoch_end, "epoch_end"):
                break
            done = 0
        self._notify(train_end, "train_end")

    def evaluate(self, val_data: DataLoader, batch_axis: int = 0, event_handlers: Any = None) -> None:
        """Score `val_net` on the data. The scores are in `val_metrics`."""
        _require_loader("val_data", val_data)
        handlers = self._prepare_default_validation_handlers(event_handlers)
        _, epoch_begin, batch_begin, batch_end, epoch_end, _ = self._categorize_handlers(handlers)
        for metric in self.val_metrics:
            metric.reset()
        before = self._is_evaluating, self.batch_axis
        self._is_evaluating, self.batch_axis = True, batch_axis
        try:
            self._notify(epoch_begin, "epoch_begin")
            for batch in val_data:
                self._process(self.batch_processor.evaluate_batch, batch, batch_axis, batch_begin, batch_end)
            self._notify(epoch_end, "epoch_end")
        finally:
            self._is_evaluating, self.batch_axis = before

    def _process(self, run: Any, batch: Any, axis: int, begin: list[EventHandler], end: list[EventHandler]) -> bool:
        self._notify(begin, "batch_begin", batch=batch)
        _, label, pred, loss = run(self, batch, axis)
        return self._notify(end, "batch_end", batch=batch, pred=pred, label=label, loss=loss)

    def _notify(self, handlers: Sequence[EventHandler], event: str, **details: Any) -> bool:
        """Call every handler, and tell whether any asks to stop."""
        answers = [getattr(handler, event)(self, **details) for handler in handlers]
        return any(answers)

    def _categorize_handlers(self, event_handlers: Sequence[EventHandler]) -> tuple[list[EventHandler], ...]:
        return tuple([handler for handler in event_handlers if isinstance(handler, event)] for event in _EVENTS)

    def _prepare_default_handlers(self, val_data: DataLoader | None, event_handlers: Any) -> list[EventHandler]:
        defaults = [
            GradientUpdateHandler(),
            MetricHandler(self.train_metrics),
            LoggingHandler(metrics=self.train_metrics),
        ]
        if val_data is not None:
            defaults.append(ValidationHandler(val_data, self.evaluate))
        return self._merged(defaults, [*listed_handlers(event_handlers), StoppingHandler()])

    def _prepare_default_validation_handlers(self, event_handlers: Any) -> list[EventHandler]:
        defaults = [MetricHandler(self.val_metrics), LoggingHandler(metrics=self.val_metrics)]
        return self._merged(defaults, listed_handlers(event_handlers))

    def _merged(self, defaults: Sequence[EventHandler], given: list[EventHandler]) -> list[EventHandler]:
        """Add the defaults whose classes are not among the handlers given, and put all in their order."""
        readers = (LoggingHandler, CheckpointHandler, EarlyStoppingHandler)
        updated = [*self.train_metrics, *self.val_metrics]
        updated += [metric for handler in given if not isinstance(handler, readers) for metric in _metrics_of(handler)]
        for handler in given:
            for metric in _metrics_of(handler) if type(handler) in readers else ():
                if not any(metric is other for other in updated):
                    raise ValueError(
                        f"{type(handler).__name__} reads the metric {metric.name!r}, which nothing updates. "
                        "Give it the very objects in estimator.train_metrics or estimator.val_metrics."
                    )
        missing = [default for default in defaults if not any(isinstance(each, type(default)) for each in given)]
        return sorted([*missing, *given], key=lambda handler: handler.priority)

    def _check_parts(self, trainer: Any) -> None:
        for name, part, kind in (
            ("loss", self.loss, Loss),
            ("val_loss", self.val_loss, Loss),
            ("trainer", trainer, Trainer | None),
        ):
            if not isinstance(part, kind):
                wanted = "gluon.Trainer" if name == "trainer" else "gluon.loss.Loss"
                raise ValueError(f"Estimator: {name} is {part!r}, but must be a {wanted}.")
        if not all(callable(getattr(self.batch_processor, name, None)) for name in ("fit_batch", "evaluate_batch")):
            raise ValueError("Estimator: batch_processor must have the methods fit_batch and evaluate_batch.")

    def _devices(self, given: Any) -> list[Context]:
        """List the devices given, or else those that the network is on, or else the current one."""
        for device in as_list(given):
            if not isinstance(device, Context):
                raise ValueError(f"Estimator takes devices such as mx.cpu(), or a list of them, not {device!r}.")
            try:
                require_usable(device)
            except MXNetError as error:
                raise _UnusableDeviceError(f"Estimator: {error}") from None
        placed = (each.list_ctx() for each in self.net.collect_params().values() if _is_initialized(each))
        return as_list(given) or list(next(placed, [current_context()]))

    def _initialize(self, initializer: Any) -> None:
        """Initialize the parameters that are not yet, as in a new head on a trained network."""
        waiting = ParameterDict()
        waiting.update({key: each for key, each in self.net.collect_params().items() if not _is_initialized(each)})
        if waiting:
            waiting.initialize(initializer or Uniform(), self.device)
        elif initializer is not None:
            warnings.warn(
                "Network already fully initialized, so the Estimator's initializer is not used. To use it, call "
                "net.initialize(initializer, force_reinit=True).",
                stacklevel=3,
            )

    def _complete_metrics(self) -> None:
        """Add the default metrics, and start each name with 'training' or 'validation'."""
        if not self._train_metrics:
            self._train_metrics = _default_metrics(self.loss)
            self._val_metrics = self._val_metrics or _default_metrics(self.val_loss)
        self._val_metrics = self._val_metrics or self._train_metrics
        trained = {id(metric) for metric in self._train_metrics}
        self._val_metrics = [copy.deepcopy(each) if id(each) in trained else each for each in self._val_metrics]
        for role, metrics in (("training ", self._train_metrics), ("validation ", self._val_metrics)):
            for metric in metrics:
                metric.name = role + metric.name.removeprefix("training ").removeprefix("validation ")


def _default_metrics(loss: Loss) -> list[EvalMetric]:
    name = type(loss).__name__ if api_level() == 2 else loss.name.rstrip("0123456789")
    return [Accuracy(), LossMetric(name)] if isinstance(loss, SoftmaxCrossEntropyLoss) else [LossMetric(name)]


def _metrics_of(handler: EventHandler) -> list[EvalMetric]:
    return [each for value in vars(handler).values() for each in as_list(value) if isinstance(each, EvalMetric)]


def _is_initialized(parameter: Any) -> bool:
    return parameter._data is not None or bool(parameter._deferred_init)


def _require_loader(name: str, data: Any) -> None:
    if not isinstance(data, DataLoader):
        raise ValueError(
            f"{name} must be a gluon.data.DataLoader, not a {type(data).__name__}. "
            "Put arrays in an ArrayDataset, and that in a DataLoader."
        )


def _length(data: DataLoader) -> int | None:
    try:
        return len(data)
    except (TypeError, NotImplementedError):  # its sampler does not say
        return None
