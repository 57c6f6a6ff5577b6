"""Build and install PyCUDA on a machine that has the CUDA toolkit but no driver.

PyCUDA is distributed as source and links against `libcuda.so.1`, which comes with the driver. An empty library of that
name satisfies the linker; the stand-in provides the functions when the tests run.

Usage: python tests/cuda/build_pycuda.py WHEEL_FOLDER. A wheel that is already in the folder is used again.
"""

import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

from stand_in.toolchain import toolkit_folder

VERSION = "2026.1"
PIP = [sys.executable, "-m", "pip"]


def build_wheel(wheels):
    if shutil.which("nvcc") is None:
        sys.exit("Building PyCUDA needs the CUDA toolkit. Put nvcc on the PATH.")
    settings = {
        "CUDA_ROOT": str(toolkit_folder()),
        "CUDADRV_LIB_DIR": ["."],
        "CUDA_ENABLE_CURAND": False,
        "CXXFLAGS": ["-g0", "-O1"],
        # The linker would drop a library that defines nothing.
        "LDFLAGS": ["-L.", "-Wl,--no-as-needed", "-lcuda"],
    }
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(
            [*PIP, "download", "--no-deps", "--no-binary=pycuda", f"--dest={folder}", f"pycuda=={VERSION}"], check=True
        )
        with tarfile.open(next(Path(folder).glob("*.tar.gz"))) as archive:
            archive.extractall(folder, filter="data")
        source = Path(folder, f"pycuda-{VERSION}")
        (source / "siteconf.py").write_text("".join(f"{name} = {value!r}\n" for name, value in settings.items()))
        subprocess.run(
            ["gcc", "-shared", "-xc", "/dev/null", "-Wl,-soname,libcuda.so.1", "-o", source / "libcuda.so"], check=True
        )
        subprocess.run([*PIP, "wheel", "--no-deps", f"--wheel-dir={wheels}", source], check=True)


def main(wheels):
    pattern = f"pycuda-{VERSION}-cp{sys.version_info.major}{sys.version_info.minor}-*.whl"
    if not any(wheels.glob(pattern)):
        build_wheel(wheels)
    subprocess.run([*PIP, "install", next(wheels.glob(pattern))], check=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
