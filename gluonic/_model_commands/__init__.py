"""The options of `gluonic inspect`, `predict` and `convert`. Each command's work is in the module of its name."""

import argparse
import importlib
from pathlib import Path


def add_inspect_options(parser: argparse.ArgumentParser) -> None:
    _add_model_options(parser, "inspect")
    parser.add_argument(
        "--plot", nargs="?", const="", metavar="FILE", help="draw the graph: .svg (the default), .pdf, .png or .dot"
    )


def add_predict_options(parser: argparse.ArgumentParser) -> None:
    _add_model_options(parser, "predict")
    add = parser.add_argument
    add("inputs", nargs="+", metavar="INPUT", help="an image or a .npy file; for several inputs, NAME=FILE or one each")
    add("--labels", type=Path, metavar="FILE", help="the names of the classes, one on each line")
    add("--top", type=_positive, default=5, metavar="N", help="how many classes to show (default: %(default)s)")
    add("--output", type=Path, metavar="FILE", help="keep all outputs in an .npz or .safetensors file")
    add = parser.add_argument_group("images, whose pixels become (pixel - mean) / std").add_argument
    add(
        "--pixels", choices=("imagenet", "unit", "raw"), help="default: imagenet for colour, and unit (0 to 1) for grey"
    )
    add("--mean", type=_numbers, metavar="R,G,B", help="one number or three, out of 255")
    add("--std", type=_numbers, metavar="R,G,B", help="likewise")
    add("--bgr", action="store_true", help="the model takes blue first")


def add_convert_options(parser: argparse.ArgumentParser) -> None:
    _add_model_options(parser, "convert")
    add = parser.add_argument
    add("output", type=Path, metavar="OUT", help="the .onnx or .safetensors file to write")
    add("--no-check", dest="checks", action="store_false", help="do not compare the result in ONNX Runtime")
    add = parser.add_mutually_exclusive_group().add_argument
    add("--dynamic", type=_named, action="append", metavar="[NAME=]AXES", help="axes of any size (default: 0)")
    add("--static", action="store_true", help="fix all sizes")


def _add_model_options(parser: argparse.ArgumentParser, command: str) -> None:
    add = parser.add_argument
    add("model", type=Path, metavar="MODEL", help="a checkpoint's prefix, either of its files, or an .onnx file")
    add("--shape", type=_named, action="append", default=[], metavar="[NAME=]SIZES", help="an input's, as 1,3,224,224")
    add = parser.add_mutually_exclusive_group().add_argument
    add("--epoch", type=int, metavar="N", help="default: the last")
    add("--params", type=Path, metavar="FILE", help="the parameters, if they do not share the graph's prefix")
    # The module is imported only now, so that --help need not load the framework.
    parser.set_defaults(run=lambda options: importlib.import_module(f"{__name__}.{command}").run(options))


def _named(text: str) -> tuple[str | None, tuple[int, ...]]:
    name, _, sizes = text.rpartition("=")
    words = sizes.strip("()[] ").lower().replace(",", " ").replace("x", " ").split()
    if not (words and all(word.isdecimal() and len(word) < 10 for word in words)):
        raise argparse.ArgumentTypeError(f"{sizes!r} is not whole numbers with commas between them")
    return name or None, tuple(map(int, words))


def _numbers(text: str) -> tuple[float, ...]:
    try:
        return tuple(map(float, text.split(",")))
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not numbers with commas between them") from None


def _positive(text: str) -> int:
    if not (text.isdecimal() and int(text)):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 1 up")
    return int(text)
