"""Install gluonic as users do, each time in a new environment: `tox -e install`. Git installs the last commit."""

import os
import subprocess
import sys
import venv
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parents[1]
SIZE_LIMIT = 30_000_000


def run(*command, folder):
    variables = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    result = subprocess.run(command, cwd=folder, env=variables, capture_output=True, text=True, timeout=1800)
    assert result.returncode == 0, result.stdout + result.stderr
    return result


class Environment:
    def __init__(self, folder, *requirements):
        self.folder = folder
        venv.create(folder / "venv")
        (self.packages,) = folder.glob("venv/lib/*/site-packages")
        self.pip("install", *requirements)

    def run(self, program, *arguments):
        return run(self.folder / "venv" / "bin" / program, *arguments, folder=self.folder)

    def python(self, source):
        return self.run("python", "-c", source)

    def pip(self, *arguments):
        run(sys.executable, "-m", "pip", "--python", self.folder / "venv/bin/python", *arguments, folder=self.folder)

    def check(self):
        package = self.packages / "gluonic"
        size = sum(path.stat().st_size for path in package.rglob("*") if path.is_file())
        print(f"installed: {size / 1e6:.1f} MB")
        assert size < SIZE_LIMIT
        assert {*os.listdir(package / "cuda_src")} == {*os.listdir(CHECKOUT / "cuda_src")}
        assert (package / "py.typed").exists() and (package / "ndarray" / "op.pyi").exists()
        assert "accuracy" in self.run("gluonic", "demo", "--epochs", "1").stdout
        assert self.python("import mxnet; print(mxnet.nd.__file__)").stdout.startswith(str(package))


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """A folder with the source archive, and the wheel that is built from it."""
    folder = tmp_path_factory.mktemp("dist")
    run(sys.executable, "-m", "build", "--outdir", folder, CHECKOUT, folder=folder)
    return folder


@pytest.fixture(scope="module")
def wheel(built):
    return next(built.glob("*.whl"))


@pytest.fixture(scope="module")
def repaired(wheel):
    run(sys.executable, "-m", "auditwheel", "repair", wheel, folder=wheel.parent)
    return next(wheel.parent.glob("wheelhouse/*manylinux*.whl"))


def test_the_wheel(tmp_path, wheel):
    Environment(tmp_path, wheel).check()


def test_the_repaired_wheel(tmp_path, repaired):
    environment = Environment(tmp_path, repaired)
    environment.check()
    assert (
        "gluonic.libs/libgomp" in environment.python("from gluonic import nd; print(*open('/proc/self/maps'))").stdout
    )


@pytest.mark.skipif("TORCH_PYTHON" not in os.environ, reason="TORCH_PYTHON names no Python with PyTorch")
@pytest.mark.parametrize("kind", ["wheel", "repaired"])
def test_beside_pytorch_in_either_order(tmp_path, request, kind):
    environment = Environment(tmp_path, request.getfixturevalue(kind))
    find = "import sysconfig; print(sysconfig.get_path('platlib'))"
    (environment.packages / "torch.pth").write_text(run(os.environ["TORCH_PYTHON"], "-c", find, folder=tmp_path).stdout)
    ours = "from gluonic import nd; x = nd.ones((512, 512)); assert nd.dot(x, x).mean().item() == 512"
    theirs = "import torch; t = torch.ones(512, 512); assert (t @ t).mean().item() == 512"
    shared = "print(torch.from_dlpack(nd.dot(x, x)).max().item(), nd.from_dlpack(t @ t).max().item())"
    for first, second in ((ours, theirs), (theirs, ours)):
        result = environment.python("\n".join([first, second, first, second, shared]))
        assert (result.stdout, result.stderr) == ("512.0 512.0\n", "")


@pytest.mark.skipif(sys.version_info >= (3, 12), reason="MXNet 1.9.1 needs NumPy 1.23.5")
def test_beside_the_real_mxnet(tmp_path, wheel):
    environment = Environment(tmp_path, wheel, "mxnet==1.9.1", "numpy==1.23.5")
    use = "import {} as mx; print(mx.nd.ones(3).sum().asscalar(), mx.nd.__name__)"
    assert environment.python(use.format("mxnet")).stdout == "3.0 mxnet.ndarray\n"
    ours = environment.python(use.format("gluonic"))
    assert ours.stdout == "3.0 gluonic.ndarray\n"
    assert "`import mxnet` gives Apache MXNet" in ours.stderr
    assert "gives Apache MXNet" in environment.run("gluonic", "diagnose").stdout

    environment.pip("uninstall", "--yes", "gluonic")
    assert environment.python(use.format("mxnet")).stdout == "3.0 mxnet.ndarray\n"
    environment.pip("install", wheel)
    environment.pip("uninstall", "--yes", "mxnet")
    alone = environment.python(use.format("mxnet"))
    assert (alone.stdout, alone.stderr) == ("3.0 gluonic.ndarray\n", "")


def test_the_source_archive(tmp_path, built):
    Environment(tmp_path, "--no-cache-dir", next(built.glob("*.tar.gz"))).check()


def test_from_git(tmp_path):
    Environment(tmp_path, f"git+{CHECKOUT.as_uri()}").check()
