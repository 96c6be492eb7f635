"""A one-node Slurm cluster, from `peers/slurm`."""

import os
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil

from benchmarks.systems.base import (
    PEERS,
    SLOTS,
    System,
    check_count,
    clock,
    free_port,
    output_of,
    wait_until,
)

_SCRIPT = PEERS / "slurm"


class Slurm(System):
    name = "Slurm"

    @classmethod
    def missing(cls) -> str:
        if os.geteuid():
            return "it needs root"
        return "" if shutil.which("slurmctld") else "not installed (peers/slurm install)"

    @contextmanager
    def started(self) -> Iterator[None]:
        self.folder.chmod(0o755)
        self._environ = os.environ | {"SLURM_CONF": str(self.folder / "slurm.conf")}
        environ = os.environ | {"SLURM_PEER_PORT": str(free_port(followers=1))}
        output_of(_SCRIPT, "start", self.folder, SLOTS, env=environ)
        try:
            yield
        finally:
            pids = [file.read_text().strip() for file in self.folder.glob("*.pid")]
            output_of(_SCRIPT, "stop", self.folder)
            # The controller saves its state on the way out, into a folder that is about to go.
            psutil.wait_procs([p for p in psutil.process_iter() if str(p.pid) in pids], 5)

    def settings(self) -> str:
        return (
            f"{self._command('sbatch', '--version').split()[1]}, with {SLOTS} CPUs, job arrays, "
            "no accounting, no cgroups, `batch_sched_delay=0` and `sched_min_interval=0`."
        )

    def _command(self, *arguments: object) -> str:
        return output_of(*arguments, env=self._environ, cwd=self.folder)

    def _run(self, command: str, *options: str) -> str:
        job = self._command("sbatch", "--parsable", *options, "--wrap", f"exec {command}").strip()
        # `sbatch --wait` looks only every few seconds.
        wait_until(lambda: not self._command("squeue", "--noheader"), "Slurm's jobs", 0.2)
        return job

    def run_true(self, jobs: int) -> float:
        began = time.perf_counter()
        job = self._run("/bin/true", f"--array=1-{jobs}", "--output=/dev/null")
        seconds = time.perf_counter() - began
        states = self._command("squeue", "--array", "--states=all", "--format=%F=%T").split()
        check_count("jobs that Slurm completed", states.count(f"{job}=COMPLETED"), jobs)
        return seconds

    def run_clock(self, output: Path) -> float:
        submitted_at = time.time()
        self._run(" ".join(clock(output)), f"--output={output}")
        return submitted_at
