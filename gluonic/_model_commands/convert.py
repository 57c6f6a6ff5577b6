"""`gluonic convert`: a model as ONNX, or its parameters as safetensors."""

import argparse
import importlib.util
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from gluonic import ndarray as nd
from gluonic._base.errors import MXNetError
from gluonic._formats import arrays as array_files
from gluonic._model_commands.model import Model, Shapes, note, shown
from gluonic.onnx import export_model

_TOLERANCES = {2: 1e-2, 4: 1e-4, 8: 1e-4}  # of an output's largest magnitude, by the bytes of the narrowest float


def run(options: argparse.Namespace) -> None:
    path = options.output.expanduser()
    is_onnx = path.suffix.lower() == ".onnx"
    if not (is_onnx or array_files.asks_for_safetensors(path)):
        raise MXNetError(f"OUT must end in .onnx or .safetensors, but is '{path}'. The order is: convert MODEL OUT.")
    if not is_onnx and (options.shape or options.dynamic or options.static):
        raise MXNetError("A .safetensors file holds no graph: leave out --shape, --dynamic and --static.")
    model = Model.open(options, wants_graph=is_onnx)
    if path.exists() and any(path.samefile(source) for source in model.files):
        raise MXNetError(f"'{path}' is the model itself. Choose another name for the result.")
    if is_onnx or model.saved is None:
        model.require_both()
    if is_onnx:
        return _to_onnx(model, path, options)
    nd.save(path, model.saved)
    print(f"Wrote {path}, with {len(model.parameters)} arrays")


def _to_onnx(model: Model, path: Path, options: argparse.Namespace) -> None:
    given = model.by_input("--shape", options.shape)
    shapes = model.require_shapes(given)

    def export(axes: Mapping[str, Sequence[int]]) -> None:
        assert model.symbol is not None
        types = {name: model.dtypes[variable] for name, variable in model.inputs.items()}
        patterns = {k: [None if i in axes.get(k, ()) else n for i, n in enumerate(x)] for k, x in shapes.items()}
        export_model(model.symbol, model.parameters, shapes, types, path, dynamic=True, dynamic_input_shapes=patterns)
        print(f"Wrote {path}")
        for name, pattern in patterns.items():
            sizes = ", ".join("any" if size is None else str(size) for size in pattern)
            print(f"  {shown(name)}: {types[name]} ({sizes}){'' if name in given else ', assumed: --shape sets it'}")

    axes = model.by_input("--dynamic", options.dynamic or [])
    if stray := [name for name in axes if max(axes[name]) >= len(shapes[name])]:
        raise MXNetError(f"--dynamic names the axes {axes[stray[0]]}, but {stray[0]!r} has shape {shapes[stray[0]]}.")
    if options.dynamic or options.static:
        export(axes)
    else:
        try:
            export(axes := dict.fromkeys(shapes, (0,)))
        except MXNetError as error:
            export(axes := {})
            note(f"all sizes are fixed. {' '.join(str(error).split())}")
    if options.checks and importlib.util.find_spec("onnxruntime") is None:
        note("the result is not checked: that needs `pip install onnxruntime`.")
    elif options.checks:
        larger = {k: tuple(2 * n if i in axes.get(k, ()) else n for i, n in enumerate(x)) for k, x in shapes.items()}
        _check(model, path, [shapes, larger] if axes and model.fits(larger) else [shapes])


def _check(model: Model, path: Path, trials: Sequence[Shapes]) -> None:
    """Compare the two on random inputs, whose whole parts serve as indices too."""
    import onnxruntime

    settings = onnxruntime.SessionOptions()
    settings.log_severity_level = 4  # its errors are raised as well
    draw, worst = np.random.default_rng(0), 0.0
    for shapes in trials:
        arrays = {k: draw.uniform(0, 2, shapes[k]).astype(model.dtypes[v]) for k, v in model.inputs.items()}
        try:
            results = onnxruntime.InferenceSession(str(path), settings, ["CPUExecutionProvider"]).run(None, arrays)
        except Exception as error:  # its errors have no common base
            raise MXNetError(f"'{path}' is written, but ONNX Runtime cannot run it: {error}") from None
        for theirs, ours in zip(results, model.run(arrays), strict=True):
            worst = max(worst, _difference(theirs.astype(np.float64), ours.astype(np.float64)))
    tolerance = _TOLERANCES[min((dtype.itemsize for dtype in model.dtypes.values() if dtype.kind == "f"), default=4)]
    if worst > tolerance:
        raise MXNetError(
            f"'{path}' is written, but ONNX Runtime differs from gluonic by {worst:.1e} of an output's scale, over "
            f"{tolerance:.0e}. Random numbers in a model, and ties among scores, do that too: compare on real data."
        )
    print(f"ONNX Runtime {onnxruntime.__version__} agrees within {worst:.1e} of the outputs' scale")


def _difference(theirs: np.ndarray, ours: np.ndarray) -> float:
    is_finite = np.isfinite(ours)
    if theirs.shape != ours.shape or not np.array_equal(theirs[~is_finite], ours[~is_finite], equal_nan=True):
        return np.inf
    largest, scale = (np.abs(x[is_finite]).max(initial=0) for x in (np.where(is_finite, theirs, 0) - ours, ours))
    return float(np.nan_to_num(largest, nan=np.inf) / (scale or 1))
