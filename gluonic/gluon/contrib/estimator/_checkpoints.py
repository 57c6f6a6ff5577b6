"""Saving a training as it goes, and taking it up again."""

import contextlib
import json
import math
import os
import re
import tempfile
from pathlib import Path
from typing import Any

from gluonic._base.errors import MXNetError
from gluonic._base.files import FilePath, atomic_write
from gluonic.gluon.contrib.estimator._events import BatchEnd, EpochEnd, Progress, TrainBegin, count_or_none, is_due
from gluonic.gluon.contrib.estimator._monitoring import Monitoring
from gluonic.gluon.hybrid_block import HybridBlock

_ENDINGS = ".progress", ".states", ".params"  # a checkpoint counts once the last is there


class CheckpointHandler(Monitoring, TrainBegin, BatchEnd, EpochEnd):
    """Saves the parameters and the trainer's states as `PREFIX-epochEbatchB`, and keeps the last `max_checkpoints`.

    With `save_best`, a checkpoint that has the best `monitor` so far is also saved as `PREFIX-best`. With
    `resume_from_checkpoint`, training goes on from the latest one, and `fit`'s epochs or batches include those done.
    """

    def __init__(
        self,
        model_dir: FilePath,
        model_prefix: str = "model",
        monitor: Any = None,
        verbose: int = 0,
        save_best: bool = False,
        mode: str = "auto",
        epoch_period: int | None = 1,
        batch_period: int | None = None,
        max_checkpoints: int | None = 5,
        resume_from_checkpoint: bool = False,
    ) -> None:
        self.monitor = monitor
        if save_best:
            self._watch(monitor, mode)
        self.model_dir, self.model_prefix, self.verbose = model_dir, model_prefix, verbose
        self.save_best, self.resume_from_checkpoint = save_best, resume_from_checkpoint
        self.epoch_period = count_or_none("epoch_period", epoch_period)
        self.batch_period = count_or_none("batch_period", batch_period)
        self.max_checkpoints = count_or_none("max_checkpoints", max_checkpoints)
        self.saved_checkpoints: list[str] = []
        self.current_epoch = self.current_batch = self._batches_into_epoch = 0
        self._folder().mkdir(parents=True, exist_ok=True)

    def train_begin(self, estimator: Any, *args: Any, **kwargs: Any) -> None:
        self.current_epoch = self.current_batch = self._batches_into_epoch = 0
        self._has_saved_symbol = False
        if self.save_best:
            self._forget_best()
        if self.resume_from_checkpoint:
            self._resume(estimator)

    def batch_end(self, estimator: Any, *args: Any, **kwargs: Any) -> None:
        if not self._has_saved_symbol:
            self._save_symbol(estimator.net)
        self.current_batch += 1
        self._batches_into_epoch += 1
        if is_due(self.current_batch, self.batch_period):
            # MXNet names these by the batch's index, and those at the end of an epoch by the count.
            self._checkpoint(estimator, self.current_batch - 1, self._within_epoch())

    def epoch_end(self, estimator: Any, *args: Any, **kwargs: Any) -> None:
        if is_due(self.current_epoch + 1, self.epoch_period):
            complete = Progress(self.current_epoch + 1, self.current_batch)
            self._checkpoint(estimator, self.current_batch, self._within_epoch() if estimator._cut_short else complete)
        self.current_epoch += 1
        self._batches_into_epoch = 0

    def _within_epoch(self) -> Progress:
        return Progress(self.current_epoch, self.current_batch, self._batches_into_epoch)

    def _path(self, name: str, ending: str) -> Path:
        return Path(self.model_dir, name + ending)

    def _folder(self) -> Path:
        return self._path(self.model_prefix, "-").parent

    def _save_symbol(self, net: Any) -> None:
        self._has_saved_symbol = True
        if isinstance(net, HybridBlock) and net._graphs.latest is not None:
            net.export(None)[0].save(self._path(self.model_prefix, "-symbol.json"))

    def _checkpoint(self, estimator: Any, batch: int, progress: Progress) -> None:
        if self.save_best and (score := self._score()) is not None and self.monitor_op(score, self.best):
            self.best = score
            self._write(estimator, f"{self.model_prefix}-best")
        name = f"{self.model_prefix}-epoch{self.current_epoch}batch{batch}"
        self._write(estimator, name, progress)
        self.saved_checkpoints = [*(other for other in self.saved_checkpoints if other != name), name]
        while self.max_checkpoints and len(self.saved_checkpoints) > self.max_checkpoints:
            oldest = self.saved_checkpoints.pop(0)
            for ending in reversed(_ENDINGS):
                self._path(oldest, ending).unlink(missing_ok=True)

    def _write(self, estimator: Any, name: str, progress: Progress | None = None) -> None:
        """Write all the files aside first, so that a failure leaves an earlier checkpoint of the name whole."""
        with tempfile.TemporaryDirectory(prefix=".gluonic-", dir=self._folder()) as aside:
            estimator.net.save_parameters(os.path.join(aside, ".params"))
            estimator.trainer.save_states(os.path.join(aside, ".states"))
            if progress is not None:
                best = {self.monitor.name: self.best} if self.save_best and math.isfinite(self.best) else {}
                with atomic_write(Path(aside, ".progress")) as file:
                    file.write(json.dumps({**progress._asdict(), "best": best}).encode())
                self._path(name, ".params").unlink(missing_ok=True)  # never resume from old and new files mixed
            for ending in _ENDINGS if progress is not None else _ENDINGS[1:]:
                os.replace(Path(aside, ending), self._path(name, ending))
        if self.verbose:
            estimator.logger.info(f"[Epoch {self.current_epoch}] CheckpointHandler: saved {self._path(name, '')}")

    def _complete_checkpoints(self) -> list[tuple[int, int, str]]:
        """List the epoch, batch and name of each checkpoint on disk, the oldest first."""
        pattern = re.compile(re.escape(os.path.basename(self.model_prefix)) + r"(-epoch(\d+)batch(\d+))\.params")
        matches = filter(None, map(pattern.fullmatch, os.listdir(self._folder())))
        found = sorted((int(match[2]), int(match[3]), self.model_prefix + match[1]) for match in matches)
        return [each for each in found if self._path(each[2], ".states").exists()]

    def _read_progress(self, epoch: int, batch: int, name: str) -> tuple[Progress, dict[str, float]]:
        path = self._path(name, ".progress")
        if not path.exists():  # MXNet wrote it, and kept no place within the epoch
            return (Progress(epoch + 1, batch) if self.epoch_period else Progress(epoch, batch + 1)), {}
        with contextlib.suppress(ValueError, KeyError, TypeError, AttributeError):
            saved = json.loads(path.read_bytes())
            counts = [saved[field] for field in Progress._fields]
            if all(isinstance(count, int) and count >= 0 for count in counts):
                return Progress(*counts), {metric: float(score) for metric, score in saved["best"].items()}
        raise MXNetError(f"Cannot resume: '{path}' is damaged. Delete it to go by the checkpoint's name alone.")

    def _resume(self, estimator: Any) -> None:
        found = self._complete_checkpoints()
        if not found:
            estimator.logger.info(f"CheckpointHandler: no checkpoint in {self._folder()}, so training starts anew")
            return
        name = found[-1][2]
        progress, best = self._read_progress(*found[-1])
        unit, wanted = ("epochs", estimator.max_epoch) if estimator.max_epoch else ("batches", estimator.max_batch)
        left = wanted - getattr(progress, unit)
        if left <= 0:
            raise ValueError(
                f"The checkpoint '{self._path(name, '')}' has had {getattr(progress, unit)} {unit}, and fit was asked "
                f"for {wanted} in all. Ask for more, or pass resume_from_checkpoint=False to start anew."
            )
        estimator.net.load_parameters(self._path(name, ".params"), estimator.device)
        estimator.trainer.load_states(self._path(name, ".states"))
        estimator.max_epoch, estimator.max_batch = (left, None) if estimator.max_epoch else (None, left)
        estimator._resumed = progress
        self.current_epoch, self.current_batch, self._batches_into_epoch = progress
        self.saved_checkpoints = [other for _, _, other in found if self._path(other, ".progress").exists()]
        if self.save_best:
            self.best = best.get(self.monitor.name, self.best)
        estimator.logger.info(f"CheckpointHandler: resumed from {self._path(name, '')}, with {left} {unit} to go")
