"""A folder's lock and the memory guard, under what clusters and containers impose."""

import errno
import os
import subprocess
import sys
import threading
import time

import pytest

from lowdiff import errors, storage
from lowdiff.errors import InputError, require_memory


@pytest.fixture
def no_flock(monkeypatch):
    def flock(*_):
        raise OSError(errno.ENOSYS, os.strerror(errno.ENOSYS))

    monkeypatch.setattr("fcntl.flock", flock)
    monkeypatch.setattr(storage, "LEASE_SECONDS", 1.0)


OTHER_NODE = """
import errno, fcntl, pathlib, socket, sys, time
def flock(*_):
    raise OSError(errno.ENOSYS, "no locks here")
fcntl.flock = flock
socket.gethostname = lambda: "another-node"
from lowdiff import storage
storage.LEASE_SECONDS = 1.0
with storage.locked(pathlib.Path(sys.argv[1])):
    print("held", flush=True)
    time.sleep(60)
"""


def test_without_flock_another_nodes_hold_lasts_only_while_it_lives(no_flock, tmp_path):
    command = [sys.executable, "-c", OTHER_NODE, tmp_path]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as holder:
        try:
            assert holder.stdout.readline() == "held\n"
            with pytest.raises(InputError, match="in use"), storage.locked(tmp_path):
                pass
        finally:
            holder.kill()
    assert any("another-node" in path.read_text() for path in tmp_path.iterdir())
    with storage.claimed(tmp_path, {}, "out"):
        assert (tmp_path / storage.CONFIG).exists()


def test_a_requeued_job_waits_for_its_former_self(tmp_path, monkeypatch):
    def former():
        with storage.locked(tmp_path):
            held.set()
            time.sleep(0.5)

    held = threading.Event()
    thread = threading.Thread(target=former)
    thread.start()
    held.wait()
    monkeypatch.setenv("SLURM_RESTART_COUNT", "1")
    with storage.locked(tmp_path):
        thread.join()


@pytest.mark.parametrize(
    ("own", "files"),
    [
        ("0::/", {"memory.max": "200000000"}),
        ("0::/job/step", {"job/memory.max": "200000000", "job/step/memory.max": "max"}),
        ("4:memory:/docker/abc\n0::/", {"memory/memory.limit_in_bytes": "200000000"}),
    ],
    ids=["container", "a job's parent group", "version 1"],
)
def test_the_memory_guard_heeds_a_control_group(own, files, tmp_path, monkeypatch):
    for name, content in (files | {"own": own}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{content}\n")
    monkeypatch.setattr(errors, "CGROUPS", tmp_path)
    monkeypatch.setattr(errors, "OWN_CGROUPS", tmp_path / "own")
    require_memory(1.9e8, "This")
    with pytest.raises(InputError, match=r"container or job has 0\.2 GB"):
        require_memory(2.1e8, "This")


@pytest.mark.parametrize(
    "variables", [{"MEM_PER_NODE": "200"}, {"MEM_PER_CPU": "50", "CPUS_ON_NODE": "4"}]
)
def test_the_memory_guard_heeds_a_slurm_job(variables, monkeypatch):
    for name, value in variables.items():
        monkeypatch.setenv(f"SLURM_{name}", value)
    require_memory(2e8, "This")
    with pytest.raises(InputError, match=r"Slurm job has 0\.2 GB"):
        require_memory(2.2e8, "This")
