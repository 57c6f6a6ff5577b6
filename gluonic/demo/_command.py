"""The options of `gluonic demo`, and the files that it reads and writes."""

import argparse
import os
import tempfile
from collections.abc import Callable
from pathlib import Path

from gluonic._base.errors import MXNetError

SAMPLE = Path(__file__).with_name("fashion_mnist")
EPOCHS = 5
BATCH_SIZE = 64
_MODEL = "classifier"


def add_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--data", type=Path, default=SAMPLE, metavar="DIR", help="a folder of idx files (default: the built-in sample)")
    add("--epochs", type=_between(1, 10_000), default=EPOCHS, metavar="N", help="default: %(default)s")
    add("--batch-size", type=_between(1, 65_536), default=BATCH_SIZE, metavar="N", help="default: %(default)s")
    add("--seed", type=_between(0, 2**32 - 1), default=0, metavar="N", help="default: %(default)s")
    add("--amp", choices=("float16", "bfloat16"), help="train in mixed precision (default: float32)")
    add("--int8", action="store_true", help="also test the trained model in 8-bit integers")
    add("--output", type=Path, metavar="DIR", help="keep the exported model in this folder (default: keep nothing)")
    parser.set_defaults(run=run)


def run(options: argparse.Namespace) -> None:
    from gluonic import horovod  # here, so that --help need not load the framework
    from gluonic.demo import _idx, _train

    horovod.init()
    is_first = horovod.rank() == 0
    training, test = _idx.read_folder(options.data.expanduser())
    with tempfile.TemporaryDirectory() as scratch:
        prefix = Path(options.output or scratch).expanduser() / _MODEL
        files = _train.model_files(prefix)
        source = "Fashion-MNIST (Zalando Research)" if options.data == SAMPLE else options.data
        if is_first:
            _prepare_output(prefix.parent, files)
            print(f"{source}: {len(training.labels):,} training and {len(test.labels):,} test images", flush=True)
        _train.run(
            training,
            test,
            prefix,
            epochs=options.epochs,
            batch_size=options.batch_size,
            seed=options.seed,
            half=options.amp,
            quantizes=options.int8,
        )
    if options.output and is_first:
        print(f"saved {files[0]} and {files[1]}")


def _prepare_output(folder: Path, files: tuple[Path, ...]) -> None:
    """Refuse now, not after the training, a folder in which the model cannot be kept."""
    for file in files:
        if os.path.lexists(file):
            raise MXNetError(f"'{file}' already exists: remove it, or choose another --output folder.")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise MXNetError(f"Cannot write in '{folder}': {error.strerror}. Choose another --output folder.") from None


def _between(low: int, high: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not (text.isdecimal() and low <= int(text) <= high):
            raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from {low:,} to {high:,}")
        return int(text)

    return parse
