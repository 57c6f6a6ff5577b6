"""Write the API reference from the package's signatures and docstrings: `python docs/make_api.py`."""

import importlib
import inspect
import re
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

PAGE = Path(__file__).with_name("api.md")
MODULES = """
    . nd nd.random nd.linalg nd.sparse nd.image nd.contrib np np.linalg np.random npx npx.random sym autograd random
    gluon gluon.nn gluon.rnn gluon.loss gluon.metric gluon.utils gluon.data gluon.data.batchify gluon.data.vision
    gluon.data.vision.transforms gluon.model_zoo.vision gluon.probability gluon.contrib.nn gluon.contrib.rnn
    gluon.contrib.estimator init optimizer lr_scheduler metric amp contrib.quantization kvstore horovod io image
    recordio module model callback rnn operator onnx rtc profiler debug viz runtime engine
"""
ONLY_NAMED = {  # sections whose functions another page describes
    "mx.np": "These follow NumPy's, with a few [differences](numpy-functions.md).",
    "mx.np.linalg": "These follow `numpy.linalg`.",
    "mx.np.random": "These follow `numpy.random`.",
    "mx.gluon.model_zoo.vision": "[The model zoo](model-zoo.md) has the networks' arguments.",
}
INTRODUCTION = """# API reference

`python docs/make_api.py` writes this page. `help()` adds the defaults and the rest of each description. A thing is
listed in the first section that has it. `sym` has `nd`'s operators too. Operators also take `out`, `name` and `ctx`.
"""


def module_at(path: str) -> Any:
    module = importlib.import_module("gluonic")
    for name in filter(None, path.split(".")):
        module = getattr(module, name)
    return module


def parameters(thing: Any) -> str:
    is_operator = hasattr(thing, "operator")
    return ", ".join(
        {given.VAR_POSITIONAL: "*", given.VAR_KEYWORD: "**"}.get(given.kind, "") + name
        for name, given in inspect.signature(thing).parameters.items()
        if not (is_operator and given.kind is given.KEYWORD_ONLY and name in ("out", "name", "ctx"))
    )


def summary(thing: Any) -> str:
    paragraphs = (" ".join(text.split()) for text in (thing.__doc__ or "").split("\n\n"))
    first = next((text for text in paragraphs if not re.fullmatch(r"`[A-Z]\w+\([^`]*`\.", text)), "")  # no signature
    return re.split(r"(?<=\.) (?=[A-Z`])", first)[0].replace("|", r"\|")


def members(kind: type, listed: set[Any]) -> list[str]:
    """Return the public members of a class, but for those of bases that have an entry of their own."""
    told = {ancestor for base in kind.__mro__[1:] if base in listed for ancestor in base.__mro__}
    own = (base for base in kind.__mro__ if base not in told and base.__module__.startswith("gluonic"))
    inherited = {name for base in told for name in vars(base)}
    return sorted({name for base in own for name in vars(base) if not name.startswith("_")} - inherited)


def identity(thing: Any) -> Any:
    return getattr(thing, "operator", None) or getattr(thing, "__func__", thing)


def public_things(module: Any) -> Iterator[tuple[str, Any]]:
    is_package = hasattr(module, "__path__")
    for name in sorted(getattr(module, "__all__", None) or vars(module), key=lambda name: (name.lower(), name)):
        thing = getattr(module, name)
        home = getattr(thing, "__module__", None) or ""
        is_offered = is_package or hasattr(module, "__all__") or home == module.__name__
        if not name.startswith("_") and callable(thing) and home.startswith("gluonic") and is_offered:
            yield name, thing


def render() -> str:
    sections: dict[str, dict[Any, tuple[Any, list[str]]]] = {}
    listed: set[Any] = set()
    for path in MODULES.split():
        entries = sections[f"mx.{path}".rstrip(".")] = {}
        for name, thing in public_things(module_at(path)):
            if identity(thing) not in listed:
                entries.setdefault(identity(thing), (thing, []))[1].append(name)
        listed |= entries.keys()
    lines = [INTRODUCTION, ", ".join(f"[{title}](#{title.replace('.', '')})" for title in sections)]
    for title, entries in sections.items():
        lines += ["", f"## {title}", ""]
        if title in ONLY_NAMED:
            named = " ".join(f"`{name}`" for name, _ in public_things(module_at(title.removeprefix("mx."))))
            lines += [ONLY_NAMED[title], "", *textwrap.wrap(named, 120)]
            continue
        lines += ["| Name | Description |", "|---|---|"]
        for thing, (name, *aliases) in entries.values():
            is_class = inspect.isclass(thing)
            call = name if is_class and issubclass(thing, Exception) else f"{name}({parameters(thing)})"
            also = "".join(f", `{alias}`" for alias in aliases)
            inside = f" Members: `{' '.join(names)}`" if is_class and (names := members(thing, listed)) else ""
            lines.append(f"| `{call}`{also} | {summary(thing)}{inside} |")
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    PAGE.write_text(render(), encoding="utf-8")
