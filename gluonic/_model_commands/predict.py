"""`gluonic predict`: run a model on images or arrays."""

import argparse
import os
from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np

from gluonic._base.errors import MXNetError
from gluonic._formats import arrays as array_files
from gluonic._formats import npy, text
from gluonic._formats.reader import HostArray
from gluonic._imaging import codec, geometry
from gluonic._model_commands.model import Model, Shapes, note, shown
from gluonic._primitives import Shape

_PIXELS = {  # mean and std
    "imagenet": ((123.675, 116.28, 103.53), (58.395, 57.12, 57.375)),
    "unit": ((0.0,), (255.0,)),
    "raw": ((0.0,), (1.0,)),
}
_LINEAR, _AREA = 1, 3  # codes of interpolation
_MOST_SHOWN = 10  # rows or numbers of an output


def run(options: argparse.Namespace) -> None:
    if options.output and options.output.suffix.lower() not in (".npz", ".safetensors"):
        raise MXNetError(f"--output takes an .npz or a .safetensors file, not '{options.output}'.")
    model = Model.open(options)
    model.require_both()
    labels = options.labels and [line.strip() for _, line in text.lines(options.labels)]
    reader = _Reader(model, options)
    names = [entry.node.output_names[entry.output] for entry in model.entries]
    calls, kept = _calls(model, options.inputs), {}
    for number, files in enumerate(calls):
        outputs = model.run(reader.arrays(files))
        print(shown(", ".join(files.values())))
        if labels and not any(_is_scores(output) and output.shape[1] == len(labels) for output in outputs):
            shapes = ", ".join(str(output.shape) for output in outputs)
            raise MXNetError(f"'{options.labels}' names {len(labels)} classes, but the outputs have shapes {shapes}.")
        for name, output in zip(names, outputs, strict=True):
            _print_output(name, output, labels, options.top)
            if options.output:
                kept[f"{number}/{name}" if calls[1:] else name] = output
    if options.output:
        array_files.save_npz(options.output, kept)
        print(f"Wrote {options.output}")


def _calls(model: Model, arguments: Sequence[str]) -> list[dict[str, str]]:
    """Return the file for each input, in each call. A model of one input is called once for each file."""
    pairs = [(None, x) if os.path.exists(x) or "=" not in x else tuple(x.split("=", 1)) for x in arguments]
    calls = [model.by_input("INPUT", group) for group in ([[x] for x in pairs] if len(model.inputs) == 1 else [pairs])]  # type: ignore[arg-type]
    if missing := [name for name in model.inputs if name not in calls[0]]:
        raise MXNetError(f"The model also takes {shown(', '.join(missing))}. Give each as NAME=FILE.")
    return calls


class _Reader:
    """Makes a model's inputs of files."""

    def __init__(self, model: Model, options: argparse.Namespace) -> None:
        self._model, self._options = model, options
        self._given: Shapes = model.by_input("--shape", options.shape)
        self._is_explained = False

    def arrays(self, files: Mapping[str, str]) -> dict[str, HostArray]:
        contents = {name: codec.read_bytes(path) for name, path in files.items()}
        loaded = {name: array_files.load(files[name]) for name, x in contents.items() if x.startswith(npy.NPY_MAGIC)}
        arrays = {name: np.asarray(next(iter(x))) for name, x in loaded.items()}
        for name in arrays.keys() & self._given.keys():
            if arrays[name].shape not in (self._given[name], self._given[name][1:]):
                raise MXNetError(f"'{files[name]}' has shape {arrays[name].shape}, not --shape {self._given[name]}.")
        images = {name: self._image(name, x, files[name]) for name, x in contents.items() if name not in arrays}
        batched = {name: array[None] for name, array in arrays.items()}
        tries = [arrays | images, batched | images]
        return next((each for each in tries if self._model.fits({k: x.shape for k, x in each.items()})), tries[0])

    @cached_property
    def _image_shapes(self) -> Shapes:
        return self._model.require_shapes(self._given, for_images=True)

    def _image(self, name: str, contents: bytes, path: str) -> HostArray:
        """Cover the model's size with the image, and keep the middle."""
        shape: Shape = self._image_shapes[name]
        is_last = len(shape) == 4 and shape[1] not in (1, 3)
        if len(shape) != 4 or shape[0] != 1 or shape[3 if is_last else 1] not in (1, 3):
            raise MXNetError(f"'{path}' is taken for an image, but the input {name!r} has shape {shape}. Pass a .npy.")
        height, width, channels = shape[1:] if is_last else (*shape[2:], shape[1])
        picture = codec.decode(contents, int(channels == 3), source=f"'{path}'")
        scale = min(picture.shape[0] / height, picture.shape[1] / width)
        box = geometry.central_box(
            geometry.size_of(picture), (max(round(width * scale), 1), max(round(height * scale), 1))
        )
        picture = geometry.resized(geometry.cropped(picture, box), (width, height), _AREA if scale > 1 else _LINEAR)
        options = self._options
        preset = options.pixels or ("raw" if options.mean or options.std else "imagenet" if channels == 3 else "unit")
        mean, std = (given or usual for given, usual in zip((options.mean, options.std), _PIXELS[preset], strict=True))
        if not {len(mean), len(std)} <= {1, channels} or 0 in std:
            raise MXNetError(f"The mean and std must each be 1 or {channels} numbers, and no std 0: got {mean}, {std}.")
        if not (self._is_explained or (name in self._given and (options.pixels or options.mean or options.std))):
            shift, divisor = (",".join(f"{number:g}" for number in numbers) for numbers in (mean, std))
            note(f"images become {shape}, with mean {shift} and std {divisor}. --shape and --pixels change that.")
            self._is_explained = True
        pixels = ((picture.reshape(height, width, channels) - mean) / std)[..., :: -1 if options.bgr else 1]
        return (pixels if is_last else pixels.transpose(2, 0, 1))[None]


def _is_scores(output: HostArray) -> bool:
    return output.ndim > 1 and output.shape[1] > 1 and output.size == len(output) * output.shape[1]


def _print_output(name: str, output: HostArray, labels: Sequence[str] | None, top: int) -> None:
    heading, numbers = f"  {shown(name)} {output.shape}", output.astype(np.float64)
    if not _is_scores(output):
        first = " ".join(f"{number:.6g}" for number in numbers.flat[:_MOST_SHOWN])
        spread = f" …, from {numbers.min():.6g} to {numbers.max():.6g}" if output.size > _MOST_SHOWN else ""
        print(f"{heading}: {first}{spread}")
        return
    print(heading)
    names = labels if labels and len(labels) == output.shape[1] else [""] * output.shape[1]
    for sample, scores in enumerate(numbers.reshape(output.shape[:2])[:_MOST_SHOWN]):
        if len(output) > 1:
            print(f"   sample {sample}")
        for best in np.argsort(-scores, kind="stable")[:top]:
            print(f"  {best:7}  {scores[best]:<11.6g} {shown(names[best])}".rstrip())
    if len(output) > _MOST_SHOWN:
        print(f"   and {len(output) - _MOST_SHOWN} more samples, which --output keeps")
