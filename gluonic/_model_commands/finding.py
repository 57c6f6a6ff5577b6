"""From what the user named to a checkpoint's two files."""

import glob
import re
from pathlib import Path

from gluonic._base.errors import MXNetError

_WEIGHTS = re.compile(r"(?P<prefix>.*?)(?:-(?P<epoch>\d+))?\.(?:params|safetensors)", re.IGNORECASE | re.DOTALL)
_GRAPH = re.compile(r"(?:-symbol)?\.json$", re.IGNORECASE)


def find_files(model: Path, params: Path | None, epoch: int | None) -> tuple[Path | None, Path | None]:
    """Return the symbol file and the parameter file. One of them may be missing."""
    model = model.expanduser()
    if model.is_dir() and not _graph_of(model):
        graphs = sorted(model.glob("*symbol.json")) or sorted(model.glob("*.json"))
        if len(graphs) != 1:
            raise MXNetError(f"The folder '{model}' holds {len(graphs)} symbol files. Name the model's file or prefix.")
        model = graphs[0]
    if not model.is_file():
        graph, weights = _graph_of(model), params or _weights_of(model, epoch)
        if not (graph or (weights and not params)):
            raise MXNetError(f"There is no file '{model}', and no '{model}-symbol.json'. Check the path.")
        return graph, weights
    if _GRAPH.search(model.name) or _starts_like_json(model):
        weights = params or _weights_of(model.with_name(_GRAPH.sub("", model.name) or "model"), epoch)
        return model, weights or _only_partner(model, "*.json", "*.params")
    if params or epoch is not None:
        raise MXNetError(f"'{model}' is itself the parameters. With --params or --epoch, name the prefix or the graph.")
    named = _WEIGHTS.fullmatch(model.name)
    graph = _graph_of(model.with_name(named["prefix"])) if named and named["prefix"] else None
    return graph or _only_partner(model, f"*{glob.escape(model.suffix)}", "*symbol*.json"), model


def _starts_like_json(path: Path) -> bool:
    try:
        with open(path, "rb") as file:
            start = file.read(64)
    except OSError as error:
        raise MXNetError(f"Cannot read '{path}': {error.strerror}.") from None
    return b"\0" not in start and start.removeprefix(b"\xef\xbb\xbf").lstrip().startswith(b"{")


def _graph_of(prefix: Path) -> Path | None:
    return next((path for end in ("-symbol.json", ".json") if (path := Path(f"{prefix}{end}")).is_file()), None)


def _weights_of(prefix: Path, epoch: int | None) -> Path | None:
    """Return the file of an epoch, by default of the last. Of two, .params comes before .safetensors."""
    found: dict[int, Path] = {}
    for path in sorted(prefix.parent.glob(f"{glob.escape(prefix.name)}*")):
        if (named := _WEIGHTS.fullmatch(path.name)) and prefix.name in (named["prefix"], path.stem):
            found.setdefault(int(named["epoch"] or -1) if named["prefix"] == prefix.name else -1, path)
    if epoch is not None and epoch not in found:
        epochs = ", ".join(str(number) for number in sorted(found) if number >= 0) or "none"
        raise MXNetError(f"There is no file '{prefix}-{epoch:04d}.params'. The epochs there are: {epochs}.")
    return found[max(found) if epoch is None else epoch] if found else None


def _only_partner(path: Path, own_kind: str, other_kind: str) -> Path | None:
    """Two files of different prefixes are a pair if their folder holds no others of their kinds."""
    own, others = (list(path.parent.glob(pattern)) for pattern in (own_kind, other_kind))
    return others[0] if len(own) == len(others) == 1 else None
