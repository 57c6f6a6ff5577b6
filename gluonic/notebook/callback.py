"""Callbacks that gather scores in pandas tables, and draw them with Bokeh: `fit(..., **args_wrapper(log, chart))`."""

import datetime
import importlib
import time
from collections import defaultdict
from typing import Any

__all__ = ["LiveBokehChart", "LiveLearningCurve", "LiveTimeSeries", "PandasLogger", "args_wrapper"]


class Pandas_Failed_To_Import:
    """What `pd` is where pandas is not installed."""


def _imported(module: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError(f"This callback needs {module}: run `pip install gluonic[notebook]`.") from error


def __getattr__(name: str) -> Any:
    if name != "pd":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    try:
        return _imported("pandas")
    except ImportError:
        return Pandas_Failed_To_Import


class PandasLogger:
    """Keeps a row for every `frequent`-th training batch, for each evaluation, and for each epoch."""

    def __init__(self, batch_size: int, frequent: int = 50) -> None:
        self.batch_size, self.frequent = batch_size, frequent
        self._rows: dict[str, list[dict[str, Any]]] = {"train": [], "eval": [], "epoch": []}
        self.start_time = self.last_epoch_time = datetime.datetime.now()
        self.last_time = time.time()

    @property
    def all_dataframes(self) -> dict[str, Any]:
        """The tables 'train', 'eval' and 'epoch'."""
        return {name: _imported("pandas").DataFrame(rows) for name, rows in self._rows.items()}

    train_df = property(lambda self: self.all_dataframes["train"], doc="The scores and speeds of training.")
    eval_df = property(lambda self: self.all_dataframes["eval"], doc="The scores of each evaluation.")
    epoch_df = property(lambda self: self.all_dataframes["epoch"], doc="The time that each epoch took.")

    def elapsed(self) -> datetime.timedelta:
        """Return the time since this logger was made."""
        return datetime.datetime.now() - self.start_time

    def append_metrics(self, metrics: dict[str, Any], df_name: str) -> None:
        """Add a row to a table."""
        self._rows[df_name].append(dict(metrics))

    def train_cb(self, param: Any) -> None:
        """The callback after a training batch."""
        if param.nbatch % self.frequent == 0:
            self._note(param, "train")

    def eval_cb(self, param: Any) -> None:
        """The callback after an evaluation."""
        self._note(param, "eval")

    def epoch_cb(self, *ignored: Any) -> None:
        """The callback after an epoch."""
        now = datetime.datetime.now()
        self.append_metrics({"elapsed": self.elapsed(), "epoch_time": now - self.last_epoch_time}, "epoch")
        self.last_epoch_time = now

    def callback_args(self) -> dict[str, Any]:
        """Return the callbacks, under the keywords of `fit`."""
        return {
            "batch_end_callback": self.train_cb,
            "eval_end_callback": self.eval_cb,
            "epoch_end_callback": self.epoch_cb,
        }

    def _note(self, param: Any, table: str) -> None:
        batches = max(param.nbatch if table == "eval" else min(param.nbatch, self.frequent), 1)
        speed, self.last_time = batches / max(time.time() - self.last_time, 1e-9), time.time()
        row = {} if param.eval_metric is None else dict(param.eval_metric.get_name_value())
        row |= {"batches_per_sec": speed, "records_per_sec": speed * self.batch_size, "elapsed": self.elapsed()}
        self.append_metrics(row | {"minibatch_count": param.nbatch, "epoch": param.epoch}, table)
        if table == "train" and param.eval_metric is not None:
            param.eval_metric.reset_local()


class LiveBokehChart:
    """The base of charts, which are redrawn at most every `display_freq` seconds.

    A subclass defines `setup_chart` and `update_chart_data`.
    """

    def __init__(
        self,
        pandas_logger: PandasLogger | None,
        metric_name: str | None,
        display_freq: float = 10,
        batch_size: int | None = None,
        frequent: int = 50,
    ) -> None:
        self._owns_logger = pandas_logger is None
        self.pandas_logger = pandas_logger or PandasLogger(batch_size or 1, frequent)
        self.metric_name, self.display_freq, self.last_update = metric_name, display_freq, time.time()
        _imported("bokeh.io").output_notebook()
        self.handle = self.setup_chart()

    def setup_chart(self) -> Any:
        """Show the empty chart, and return its handle in the notebook."""
        raise NotImplementedError(f"{type(self).__name__} must define setup_chart().")

    def update_chart_data(self) -> None:
        """Bring the chart's data up to date."""
        raise NotImplementedError(f"{type(self).__name__} must define update_chart_data().")

    def interval_elapsed(self) -> bool:
        """Return whether it is time to redraw."""
        return time.time() - self.last_update > self.display_freq

    def batch_cb(self, param: Any) -> None:
        """The callback after a training batch."""
        if self._owns_logger:
            self.pandas_logger.train_cb(param)
        if self.interval_elapsed():
            self._redraw()

    def eval_cb(self, param: Any) -> None:
        """The callback after an evaluation."""
        if self._owns_logger:
            self.pandas_logger.eval_cb(param)
        self._redraw()

    def callback_args(self) -> dict[str, Any]:
        """Return the callbacks, under the keywords of `fit`."""
        return {"batch_end_callback": self.batch_cb, "eval_end_callback": self.eval_cb}

    def _redraw(self) -> None:
        self.update_chart_data()
        self._push()

    def _push(self) -> None:
        if self.handle is not None:
            _imported("bokeh.io").push_notebook(handle=self.handle)
        self.last_update = time.time()

    def _show_lines(self, labels: dict[str, str], **figure_options: Any) -> Any:
        """Show a line over the time since the start for each label, which `labels` maps to a colour."""
        self.fig = _imported("bokeh.plotting").figure(**{"x_axis_label": "Seconds", **figure_options})
        self._lines = [self.fig.line([], [], legend_label=label, color=colour) for label, colour in labels.items()]
        return _imported("bokeh.io").show(self.fig, notebook_handle=True)


class LiveTimeSeries(LiveBokehChart):
    """A line of the values that are given to `update_chart_data`. The keywords are those of Bokeh's `figure`."""

    def __init__(self, **fig_params: Any) -> None:
        self._figure_options = fig_params
        super().__init__(None, None)

    def setup_chart(self) -> Any:
        return self._show_lines({"Value": "navy"}, **self._figure_options)

    def elapsed(self) -> datetime.timedelta:
        """Return the time since the chart was made."""
        return self.pandas_logger.elapsed()

    def update_chart_data(self, value: float | None = None) -> None:
        """Add a point, and redraw."""
        if value is not None:
            self._lines[0].data_source.stream({"x": [self.elapsed().total_seconds()], "y": [value]})
            self._push()


class LiveLearningCurve(LiveBokehChart):
    """One metric in training, every `frequent` batches, and in each evaluation."""

    def __init__(self, metric_name: str, display_freq: float = 10, frequent: int = 50) -> None:
        super().__init__(None, metric_name, display_freq, frequent=frequent)

    def setup_chart(self) -> Any:
        return self._show_lines({"Train": "navy", "Validation": "green"}, y_axis_label=self.metric_name)

    def update_chart_data(self) -> None:
        for line, table in zip(self._lines, ("train", "eval"), strict=True):
            rows = self.pandas_logger._rows[table]
            times, scores = (
                [row["elapsed"].total_seconds() for row in rows],
                [row[str(self.metric_name)] for row in rows],
            )
            line.data_source.data = {"x": times, "y": scores}


def args_wrapper(*args: Any) -> dict[str, list[Any]]:
    """Return the callbacks of loggers and charts, as keywords for `fit`."""
    callbacks = defaultdict(list)
    for source in args:
        for keyword, callback in source.callback_args().items():
            callbacks[keyword].append(callback)
    return dict(callbacks)
