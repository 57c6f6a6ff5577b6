"""Metrics for TensorBoard."""

import os
from typing import Any

from gluonic._base.files import FilePath

__all__ = ["LogMetricsCallback"]


class LogMetricsCallback:
    """A callback for `fit`, after a batch or an evaluation. It writes each score, with the epoch as its step."""

    def __init__(self, logging_dir: FilePath, prefix: str | None = None) -> None:
        try:
            from tensorboardX import SummaryWriter
        except ImportError as error:
            raise ImportError(
                "LogMetricsCallback needs tensorboardX: run `pip install gluonic[tensorboard]`."
            ) from error
        self.prefix, self.summary_writer = prefix, SummaryWriter(os.fspath(logging_dir))

    def __call__(self, param: Any) -> None:
        for name, value in () if param.eval_metric is None else param.eval_metric.get_name_value():
            self.summary_writer.add_scalar(name if self.prefix is None else f"{self.prefix}-{name}", value, param.epoch)
