"""Build the Cython modules, and the microkernels once for each instruction set.

Every `gluonic/_ext/**/NAME.pyx` is one extension. If `gluonic/_ext/simd/NAME.c` exists, it is compiled for each
instruction set of the target and linked into that extension, which picks one at run time.

GLUONIC_BUILD_ONLY=gemm,team builds just those modules. GLUONIC_SANITIZE=address,undefined builds with sanitizers.
"""

import os
import re
import runpy
import sysconfig
import tempfile
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.command.build_py import build_py
from setuptools.errors import CompileError, LinkError

EXT = Path("gluonic/_ext")
SIMD = EXT / "simd"
GENERATED = Path("build/generated")
TRANSLATED = Path("build/cython")

# Contraction into FMA would make a fused chain round differently from its separate steps.
C_FLAGS = ["-g0", "-ffp-contract=off", "-fno-math-errno", "-fno-trapping-math", "-fno-strict-aliasing", "-fwrapv"]
X86_FLAGS = {
    "baseline": [],
    "avx2": ["-mavx2", "-mfma", "-mf16c"],
    "avx512": ["-mavx512f", "-mavx512vl", "-mavx512bw", "-mavx512dq", "-mfma", "-mf16c", "-mprefer-vector-width=512"],
}
ARM_FLAGS: dict[str, list[str]] = {"baseline": [], "neon": []}
DIRECTIVES = {
    "language_level": 3,
    "boundscheck": False,
    "wraparound": False,
    "cdivision": True,
    "auto_pickle": False,
}


def instruction_sets() -> dict[str, list[str]]:
    target = sysconfig.get_platform()
    if target.endswith("x86_64"):
        return X86_FLAGS
    return ARM_FLAGS if target.endswith(("aarch64", "arm64")) else {"baseline": []}


def generate_headers() -> None:
    """Run each `simd/NAME_h.py`, whose `render()` gives `NAME.h`. An unchanged header keeps its date."""
    GENERATED.mkdir(parents=True, exist_ok=True)
    for script in SIMD.glob("*_h.py"):
        header = GENERATED / f"{script.stem.removesuffix('_h')}.h"
        text = runpy.run_path(str(script))["render"]()
        if not header.exists() or header.read_text() != text:
            header.write_text(text)


def reached_from(*sources: Path) -> set[Path]:
    """Return the sources, and the headers and .pxd files that they name, directly or not."""
    known = {path.name: path for path in (*EXT.rglob("*.h"), *GENERATED.glob("*.h"), *EXT.rglob("*.pxd"))}
    reached, pending = set(sources), list(sources)
    while pending:
        source = pending.pop()
        text = source.read_text()
        cimports = " ".join(line for line in text.splitlines() if "cimport" in line)
        names = re.findall(r'(\w+\.h)"', text) + [f"{word}.pxd" for word in re.findall(r"\w+", cimports)]
        found = {known[name] for name in (*names, f"{source.stem}.pxd") if name in known} - reached
        reached |= found
        pending += found
    return reached


def extensions() -> list[Extension]:
    wanted = set(filter(None, os.environ.get("GLUONIC_BUILD_ONLY", "").split(",")))
    return [
        Extension(
            ".".join(source.with_suffix("").parts),
            [str(source)],
            include_dirs=[str(EXT), str(GENERATED)],
            depends=sorted(map(str, reached_from(source, *SIMD.glob(f"{source.stem}.c")))),
        )
        for source in sorted(EXT.rglob("*.pyx"))
        if not wanted or source.stem in wanted
    ]


def drop_stale_translations(modules: list[Extension]) -> None:
    """Cython misses a change to a .pxd file that is reached through `from package cimport module`."""
    for module in modules:
        translation = (TRANSLATED / module.sources[0]).with_suffix(".c")
        newest = max(os.path.getmtime(path) for path in module.depends if path.endswith((".pxd", ".pyx")))
        if translation.exists() and translation.stat().st_mtime < newest:
            translation.unlink()


class BuildKernels(build_ext):
    def build_extensions(self) -> None:
        sanitizers = os.environ.get("GLUONIC_SANITIZE")
        self.sanitize = [f"-fsanitize={sanitizers}", "-fno-sanitize-recover=all", "-O1", "-g1"] if sanitizers else []
        self.openmp = ["-fopenmp"] if self.has_openmp() else []
        if not self.openmp:
            warnings.warn("The C compiler has no OpenMP: gluonic's kernels will use one thread.", stacklevel=1)
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            list(pool.map(self.build_extension, self.extensions))

    def has_openmp(self) -> bool:
        with tempfile.TemporaryDirectory() as folder:
            probe = Path(folder, "probe.c")
            probe.write_text("#include <omp.h>\nint main(void) { return omp_get_max_threads() < 1; }\n")
            try:
                objects = self.compiler.compile([str(probe)], output_dir=folder, extra_postargs=["-fopenmp"])
                self.compiler.link_executable(objects, "probe", output_dir=folder, extra_postargs=["-fopenmp"])
            except (CompileError, LinkError):
                return False
        return True

    def build_extension(self, ext: Extension) -> None:
        target = Path(self.get_ext_fullpath(ext.name))
        newest = max(os.path.getmtime(path) for path in ext.sources + ext.depends)
        if not self.force and target.exists() and target.stat().st_mtime > newest:
            return
        name = ext.name.rpartition(".")[2]
        openmp = self.openmp if name == "team" else []  # the only module that opens a parallel region
        ext.extra_compile_args = ["-O2", *C_FLAGS, *openmp, *self.sanitize]
        ext.extra_link_args = ["-pthread", "-lm", *openmp, *self.sanitize]
        if (SIMD / f"{name}.c").exists():
            ext.extra_objects = [self.compile_microkernels(ext, name, isa) for isa in instruction_sets()]
        super().build_extension(ext)

    def compile_microkernels(self, ext: Extension, name: str, isa: str) -> str:
        (compiled,) = self.compiler.compile(
            [str(SIMD / f"{name}.c")],
            output_dir=str(Path(self.build_temp, isa)),
            macros=[("ISA", isa), (f"ISA_{isa.upper()}", "1")],
            include_dirs=ext.include_dirs,
            extra_postargs=["-O3", *C_FLAGS, *instruction_sets()[isa], *self.sanitize],
        )
        return compiled


class CopyCudaSources(build_py):
    """GPU kernels are compiled on first use, so their sources are installed inside the package."""

    def run(self) -> None:
        super().run()
        self.copy_tree("cuda_src", str(Path(self.build_lib, "gluonic", "cuda_src")))


if __name__ == "__main__":  # Cython's worker processes may import this file
    generate_headers()
    modules = extensions()
    drop_stale_translations(modules)
    setup(
        ext_modules=cythonize(
            modules, build_dir=str(TRANSLATED), nthreads=os.cpu_count() or 1, compiler_directives=DIRECTIVES
        ),
        cmdclass={"build_ext": BuildKernels, "build_py": CopyCudaSources},
    )
