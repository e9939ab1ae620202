"""A sweep on a real one-node Slurm. scripts/test-slurm runs it, as root in a network namespace."""

import os
import socket
import subprocess
from contextlib import ExitStack, contextmanager

import pytest
import torch
from sweep_folders import COMMAND, TRAINED, numbers, sweep, table, wait_for

from lowdiff import storage

CONF = """
ClusterName=local
SlurmctldHost={host}(127.0.0.1)
SlurmUser=root
AuthInfo=socket={root}/munge.sock,cred_expire=10
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
StateSaveLocation={root}/state
SlurmdSpoolDir={root}/spool
SlurmctldPidFile={root}/ctld.pid
SlurmdPidFile={root}/d.pid
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=sched_interval=1,batch_sched_delay=0
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
KillWait=5
ReturnToService=2
NodeName={host} NodeAddr=127.0.0.1 CPUs=2 RealMemory=8000
PartitionName=debug Nodes=ALL Default=YES PriorityTier=1 State=UP
PartitionName=urgent Nodes=ALL PriorityTier=2 State=UP
"""
JOBS = [
    *TRAINED,
    "seed=0,1",
    "trainer.max_steps=3000",
    "trainer.checks=30",
    "trainer.checkpoint_seconds=0.5",
]


@contextmanager
def running(*command, **options):
    with subprocess.Popen([str(each) for each in command], **options) as process:
        try:
            yield process
        finally:
            process.terminate()


def output(*command):
    return subprocess.run(command, capture_output=True, text=True).stdout.strip()


@pytest.fixture(scope="module", autouse=True)
def cluster(tmp_path_factory):
    assert [
        name for _, name in socket.if_nameindex() if output("ip", "-o", "address", "show", name)
    ] == ["lo"], "Run this through scripts/test-slurm, which keeps Slurm off the network."
    root = tmp_path_factory.mktemp("slurm")
    (root / "slurm.conf").write_text(
        CONF.format(root=root, host=socket.gethostname().partition(".")[0])
    )
    (root / "munge.key").write_bytes(os.urandom(128))
    (root / "munge.key").chmod(0o600)
    for name in ("state", "spool"):
        (root / name).mkdir()
    files = [f"--{name}-file={root}/munge.{name}" for name in ("key", "pid", "seed")]
    with ExitStack() as stack, pytest.MonkeyPatch.context() as patch:
        patch.setenv("SLURM_CONF", str(root / "slurm.conf"))
        log = {
            "stdout": stack.enter_context((root / "daemons.log").open("w")),
            "stderr": subprocess.STDOUT,
        }
        stack.enter_context(
            running("munged", "-F", "-f", f"--socket={root}/munge.sock", *files, **log)
        )
        wait_for((root / "munge.sock").exists, 20)
        stack.enter_context(running("slurmctld", "-D", "-c", **log))
        stack.enter_context(running("slurmd", "-D", **log))
        wait_for(lambda: output("sinfo", "-h", "-p", "debug", "-o", "%T") == "idle", 60)
        yield
        output("scancel", "--me")
        wait_for(lambda: not output("squeue", "-h"), 60)


def submit(folder, *arguments):
    return running(*COMMAND, "-m", *arguments, "hydra/launcher=slurm", f"hydra.sweep.dir={folder}")


def test_pre_empted_jobs_continue_from_their_checkpoints_to_the_results_of_a_plain_sweep(tmp_path):
    jobs = [tmp_path / "slurm" / name for name in "01"]
    with submit(tmp_path / "slurm", *JOBS) as process:
        wait_for(lambda: all((job / storage.CHECKPOINT).exists() for job in jobs))
        subprocess.run(["srun", "-p", "urgent", "-c", "2", "true"], check=True, timeout=120)
        assert not any(storage.is_finished(job) for job in jobs)
        saved = [torch.load(job / storage.CHECKPOINT)["progress"]["history"] for job in jobs]
        assert process.wait(timeout=300) == 0

    assert sweep(tmp_path / "plain", *JOBS) is None
    for job, history in zip(jobs, saved, strict=True):
        assert (
            history and storage.read_history(job)[: len(history)] == history
        )  # with the very same seconds
        assert numbers(job) == numbers(tmp_path / "plain" / job.name)
        assert (job / storage.SAMPLES).read_bytes() == (
            tmp_path / "plain" / job.name / storage.SAMPLES
        ).read_bytes()
    assert [row["status"] for row in table(tmp_path / "slurm")] == ["finished"] * 2


def test_a_failed_job_shows_in_the_exit_code(tmp_path):
    with submit(tmp_path, *TRAINED, "data.latent_dim=7,2") as process:
        assert process.wait(timeout=200) == 1
    assert [row["status"] for row in table(tmp_path)] == ["failed", "finished"]


def test_stopping_the_sweep_cancels_its_jobs(tmp_path):
    with submit(tmp_path, *JOBS, "trainer.max_steps=1000000", "seed=0,1,2") as process:
        wait_for(lambda: any(tmp_path.glob(f"*/{storage.CHECKPOINT}")))
        process.terminate()
        assert process.wait(timeout=60) == 143
    wait_for(lambda: not output("squeue", "-h"), 60)
