"""Two hosts, as network namespaces that the test makes inside one of its own, joined by a virtual cable."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import gluonic

# In place of ssh: drop its options, and run the command in the named host's namespace.
SHELL = """#!/bin/sh
while [ "${1#-}" != "$1" ]; do shift; done
host=$1; shift
exec ip netns exec "host${host##*.}" unshare -u sh -c "hostname host${host##*.}; $*"
"""
NETWORK = """
set -e
mount -t tmpfs tmpfs /run
for n in 1 2; do ip netns add host$n; ip -n host$n link set lo up; done
ip link add cable netns host1 type veth peer name cable netns host2
for n in 1 2; do ip -n host$n addr add 10.99.0.$n/24 dev cable; ip -n host$n link set cable up; done
# A link takes up to a second to come up, and MPI passes over one that has not.
for n in 1 2; do until ip -n host$n link show cable | grep -q "state UP"; do sleep 0.1; done; done
ip netns exec host1 mpiexec -launcher ssh -launcher-exec "$PWD/shell" -iface cable -hosts 10.99.0.1,10.99.0.2 -n 2 "$@"
ip netns exec host1 cat /sys/class/net/cable/statistics/tx_bytes
"""


@pytest.mark.full
def test_the_demo_trains_over_tcp(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=":")
    if (
        not all(map(shutil.which, ("ip", "unshare", "mpiexec")))
        or subprocess.run(["unshare", "-nm", "true"]).returncode
    ):
        pytest.skip("needs iproute2, MPICH, and the right to make namespaces")
    (tmp_path / "shell").write_text(SHELL)
    (tmp_path / "shell").chmod(0o755)
    for name, value in {
        "UCX_TLS": "tcp,self",
        "FI_PROVIDER": "tcp",
        "PYTHONPATH": Path(gluonic.__file__).parents[1],
    }.items():
        monkeypatch.setenv(name, str(value))
    command = ["unshare", "-nm", "sh", "-c", NETWORK, "sh", sys.executable, "-m", "gluonic", "demo", "--epochs", "2"]
    job = subprocess.run(command, cwd=tmp_path, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=280)
    assert job.returncode == 0, job.stderr
    assert "on 2 ranks" in job.stdout and float(re.search(r"accuracy: ([\d.]+)%", job.stdout)[1]) > 80
    steps, gradient_bytes = 2 * 79, 4 * 420_000
    assert int(job.stdout.split()[-1]) > steps * gradient_bytes
