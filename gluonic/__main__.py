"""The `gluonic` command."""

import argparse
import os
import signal
import sys
from collections.abc import Sequence

from gluonic import __version__, _diagnose, _im2rec
from gluonic import _model_commands as models
from gluonic._base.errors import MXNetError
from gluonic.demo import _command as demo

_COMMANDS = {
    "demo": ("train a small image classifier, export it, and check the exported model", demo.add_options),
    "inspect": ("show a model's inputs, layers, shapes, parameters and FLOPs", models.add_inspect_options),
    "predict": ("run a model on images or .npy files", models.add_predict_options),
    "convert": ("write a model as ONNX, or its parameters as safetensors", models.add_convert_options),
    "im2rec": (_im2rec.SUMMARY, _im2rec.add_options),
    "diagnose": ("print what a bug report needs, without using the network", _diagnose.add_options),
}


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command line, and return the exit status."""
    parser = argparse.ArgumentParser(prog="gluonic", description="Runs programs and models made for Apache MXNet.")
    parser.add_argument("--version", action="version", version=f"gluonic {__version__}")
    commands = parser.add_subparsers(title="commands", dest="command", required=True)
    for name, (summary, add_options) in _COMMANDS.items():
        add_options(commands.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}."))
    options = parser.parse_args(arguments)
    try:
        options.run(options)
        sys.stdout.flush()
    except (MXNetError, MemoryError, ImportError) as error:
        print(f"gluonic: error: {str(error) or 'out of memory'}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("gluonic: interrupted", file=sys.stderr)
        return 128 + signal.SIGINT
    except BrokenPipeError:  # as in `gluonic demo | head -1`; Python would fail again on flushing at exit
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
