"""Running g++, and keeping what it builds."""

import functools
import hashlib
import os
import re
import subprocess
from pathlib import Path

SOURCES = Path(__file__).parent
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "gluonic-stand-in")


class BuildError(RuntimeError):
    pass


def run(*command, text=None):
    result = subprocess.run([*map(str, command)], input=text, capture_output=True, text=True)
    if result.returncode:
        raise BuildError(f"{command[0]} failed:\n{result.stderr}")
    return result.stdout


def digest(*parts):
    """A short name for these texts, and the contents of these paths."""
    contents = [part.read_bytes() if isinstance(part, Path) else part.encode() for part in parts]
    return hashlib.sha256(b"\0".join(contents)).hexdigest()[:24]


def build_once(path, build):
    """Have `build` write the file unless it exists. Processes that want the same file wait for one of them."""
    import fcntl  # not on Windows, where these tests are skipped

    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        lock, partial = path.with_name(path.name + ".lock"), path.with_name(f"{path.name}.{os.getpid()}")
        with lock.open("w") as held:
            fcntl.flock(held, fcntl.LOCK_EX)
            try:
                if not path.exists():
                    build(partial)
                    partial.replace(path)
            finally:
                lock.unlink(missing_ok=True)
    return path


@functools.cache
def toolkit_folder():
    """Ask nvcc where the CUDA toolkit is: the command on the PATH may be a wrapper."""
    report = subprocess.run(["nvcc", "--dryrun", "--cubin", "-x", "cu", os.devnull], capture_output=True, text=True)
    top = re.search(r"^#\$ TOP=(.+)$", report.stderr, re.MULTILINE)
    return Path(top[1]).resolve() if top else Path("/usr")  # Debian spreads the toolkit over /usr
