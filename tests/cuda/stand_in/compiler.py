"""CUDA source to an image for the stand-in driver, by g++ alone."""

import itertools
import re
import struct
from pathlib import Path

from .toolchain import CACHE, SOURCES, build_once, digest, run

_CPU = Path("/proc/cpuinfo")
_INSTRUCTIONS = "-mfma" if _CPU.exists() and " fma " in _CPU.read_text() else "-msse2"
# Images stay valid as long as this folder keeps its name.
IMAGES = CACHE / f"images-{digest(SOURCES / 'shim.h', SOURCES / 'interface.h', Path(__file__), _INSTRUCTIONS)}"

_COMPILING = """
    -Og -pipe -fPIC -fvisibility=hidden -fno-gnu-unique -fno-exceptions -fno-rtti -fno-threadsafe-statics
    -fno-asynchronous-unwind-tables -fno-stack-protector -fcf-protection=none -fno-math-errno -fno-strict-aliasing
    -fwrapv -ffp-contract=off -fsanitize=alignment,bounds -fsanitize-undefined-trap-on-error
    -fmax-errors=5 -fno-diagnostics-show-caret -Werror=return-type -Wno-attributes -Wno-psabi
"""
# An empty library of the driver's name makes the loader look in the driver, and in the libraries that it uses.
_LINKING = "-shared -nostdlib -fno-use-linker-plugin -Wl,--no-as-needed,-Bsymbolic,-z,norelro,-z,noseparate-code"

_PARENTHESES = r"\((?:[^()]|\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\))*\)"
_BOUNDS = re.compile(rf"__launch_bounds__\s*({_PARENTHESES})")
_KERNEL = re.compile(
    rf"(?P<head>(?:(?:__launch_bounds__\s*{_PARENTHESES}|static|inline|void)\s*)*__global__"
    rf"(?:\s*(?:__launch_bounds__\s*{_PARENTHESES}|static\b|inline\b|void\b|\#.*\n))+)"
    rf"\s*(?P<name>\w+)\s*(?P<parameters>{_PARENTHESES})"
)
_TEMPLATE_HEAD = re.compile(r">\s*(?:\#.*\n\s*)*$")
_ALIGNMENT = re.compile(rf"(?:alignas|__attribute__)\s*{_PARENTHESES}")
_SHARED = re.compile(
    rf"((?:(?:extern|static|volatile|{_ALIGNMENT.pattern})\s+)*)__shared__\b([^;{{]*(?:{{[^}}]*}}[^;]*)?);"
)
_BRACKETED = re.compile(r"\[[^\[\]]*\]|\([^()]*\)|<[^<>]*>|{[^{}]*}")


def build_image(source, architecture, options):
    """The twin of compiling by nvcc. Of nvcc's options, those for the preprocessor and the standard matter here."""
    standard = next((option for option in options if option.startswith("-std=")), "-std=c++17")
    shim = ("-include", SOURCES / "shim.h")
    text = run("g++", "-E", "-xc++", standard, *shim, *_preprocessor_options(options), "-", text=source)

    def build(path):
        driver = build_once(IMAGES / "libcuda.so", _build_empty_driver)
        command = ("g++", standard, _INSTRUCTIONS, *_COMPILING.split(), *_LINKING.split(), "-o", path)
        rewritten = _enrol_kernels(_SHARED.sub(_declare_shared, text))
        run(*command, "-xc++-cpp-output", "-", "-xnone", driver, "-lgcc", text=rewritten)

    # Both devices, and every checkout, share one library.
    library = build_once(IMAGES / f"{digest(standard, re.sub(r'(?m)^# .*', '', text))}.so", build).read_bytes()
    return struct.pack("8sQQ", b"STAND-IN", int(re.search(r"\d+", architecture)[0]), len(library)) + library


def _build_empty_driver(path):
    run("g++", "-shared", "-nostdlib", "-xc++", "-", "-Wl,-soname,libcuda.so.1", "-o", path, text="")


def _preprocessor_options(options):
    words = iter(word for option in options for word in (option.split(" ", 1) if option[:3] == "-I " else [option]))
    for word in words:
        if word in ("-I", "-D", "-U", "-include"):
            yield from (word, next(words))
        elif word.startswith(("-I", "-D", "-U")):
            yield word


def _declare_shared(match):
    """Point a dynamic array at the driver's buffer. Make other variables static, and have the driver fill them."""
    declaration = f"{match[1]} {match[2]}"
    if re.search(r"\bextern\b", declaration):
        bare = _ALIGNMENT.sub("", re.sub(r"\bextern\b", "", declaration))
        element, name, inner = re.fullmatch(r"(.*?)(\w+)\s*\[\s*\](.*)", bare, re.DOTALL).groups()
        return f"{element} (*const {name}){inner} = ({element} (*){inner})stand_in::dynamic_shared;"
    declaration = names = re.sub(r"\bstatic\b", "", declaration)
    while _BRACKETED.search(names):
        names = _BRACKETED.sub(" ", names)
    variables = [re.findall(r"\w+", part)[-1] for part in names.replace("__attribute__", "").split(",")]
    announcements = "".join(f" stand_in::Shared {name}_is_shared(&{name}, sizeof {name});" for name in variables)
    alignments = " ".join(_ALIGNMENT.findall(declaration))
    return f"{alignments} static {_ALIGNMENT.sub('', declaration)};{announcements}"


def _enrol_kernels(text):
    """Have each kernel tell the driver its parameters as it loads. A template does so for each instance named."""
    numbers, templates = itertools.count(), []

    def enrolment(name, bounds=None):
        limit = f", {bounds[1][1:-1]}" if bounds else ""
        return f"static stand_in::Enrolment enrolment_{next(numbers)}({name}{limit});"

    def rewrite(match):
        declaration = f'__attribute__((visibility("default"))) void {match["name"]}{match["parameters"]}'
        if _TEMPLATE_HEAD.search(text[max(match.start() - 400, 0) : match.start()]):
            templates.append(match["name"])
            return declaration
        line = re.sub(r"\n(#.*)?", " ", f"{declaration}; {enrolment(match['name'], _BOUNDS.search(match['head']))}")
        return f"{line} {declaration}" + "\n" * match["head"].count("\n")

    text = _KERNEL.sub(rewrite, text)
    instances = {found for name in templates for found in re.findall(rf"(?:\w+::)*\b{name}\s*<[^;(]*>", text)}
    return "\n".join([text, *map(enrolment, sorted(instances))])
