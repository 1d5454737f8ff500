"""A one-node SLURM cluster on the loopback address, for as long as a test session lasts."""

import contextlib
import os
import shutil
import subprocess
import time
from pathlib import Path

# Not $SLURM_CONF, because the executor drops SLURM_* variables before it calls srun.
CONFIG = Path("/etc/slurm/slurm.conf")
PROGRAMS = ("munged", "mungekey", "slurmctld", "slurmd", "sbatch")


def settings(state):
    return {
        "ClusterName": "shardmill-test",
        "SlurmctldHost": "localhost(127.0.0.1)",
        "CommunicationParameters": "NoCtldInAddrAny,NoInAddrAny",
        "AuthInfo": f"socket={state}/munge.socket",
        "StateSaveLocation": state,
        "SlurmdSpoolDir": state,
        "SlurmctldPidFile": state / "slurmctld.pid",
        "SlurmdPidFile": state / "slurmd.pid",
        "ProctrackType": "proctrack/linuxproc",  # containers seldom offer cgroups
        "SelectType": "select/cons_tres",
        "SelectTypeParameters": "CR_CPU_Memory",
        "SchedulerParameters": "batch_sched_delay=0,sched_interval=1",
        "SlurmdParameters": "config_overrides",  # the node may claim more than the machine has
        "MinJobAge": 3600,  # with no accounting database, squeue must remember ended jobs
        "NodeName": "localhost NodeAddr=127.0.0.1 CPUs=8 RealMemory=64000",
        "PartitionName": "test Nodes=ALL Default=YES",
    }


def refusal(config=CONFIG):
    """Why no test cluster may start here, or None."""
    if config.exists() or "SLURM_CONF" in os.environ:
        return f"{config} or $SLURM_CONF describes another cluster, which was left alone."
    if missing := [program for program in PROGRAMS if not shutil.which(program)]:
        return f"{missing[0]} is missing. Debian has it in: slurmctld slurmd slurm-client munge"
    return "SLURM's daemons need root." if os.geteuid() else None


@contextlib.contextmanager
def cluster(state):
    if reason := refusal():
        raise RuntimeError(reason)
    with contextlib.ExitStack() as undo:

        def start(*command):
            log = undo.enter_context((state / f"{command[0]}.log").open("w"))
            daemon = subprocess.Popen(command, stdout=log, stderr=log)
            undo.callback(daemon.wait)
            undo.callback(daemon.terminate)

        CONFIG.parent.mkdir(exist_ok=True)
        with CONFIG.open("x") as file:
            undo.callback(CONFIG.unlink)
            file.writelines(f"{key}={value}\n" for key, value in settings(state).items())
        subprocess.run(["mungekey", "--keyfile", state / "munge.key-file"], check=True)
        files = ("key-file", "socket", "pid-file", "seed-file")
        start("munged", "--foreground", "--force", *(f"--{f}={state}/munge.{f}" for f in files))
        wait_until((state / "munge.socket").exists, f"munged did not start; see {state}")
        start("slurmctld", "-D")
        start("slurmd", "-D", "-N", "localhost")
        wait_until(lambda: ask("sinfo", "%t") == ["idle"], f"the node did not start; see {state}")
        undo.callback(_cancel_all)
        yield


def ask(command, fields, *options):
    answer = subprocess.run([command, "-h", "-o", fields, *options], capture_output=True, text=True)
    return answer.stdout.splitlines()


def wait_until(condition, failure, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, failure
        time.sleep(0.05)


def _cancel_all():
    subprocess.run(["scancel", "--partition", "test"], check=True)
    wait_until(lambda: not ask("squeue", "%i"), "jobs are still running")
