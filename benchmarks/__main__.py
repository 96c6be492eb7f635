"""`/bin/true` jobs on 64 slots, from submit to the last exit, beside `xargs`."""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

SLOTS = 64


def kuntur(jobs: int) -> float:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "config").write_text(f"NUM_CPUS = {SLOTS}\nMEMORY = {SLOTS * 1024}\n")
        (folder / "true.sub").write_text(f"executable = /bin/true\nlog = log\nqueue {jobs}\n")

        def command(*arguments: str) -> None:
            subprocess.run(
                [sys.executable, "-m", "kuntur", *arguments],
                cwd=folder,
                env=os.environ | {"KUNTUR_HOME": name},
                capture_output=True,
                check=True,
            )

        command("up")
        try:
            started = time.perf_counter()
            command("run", "true.sub")
            seconds = time.perf_counter() - started
        finally:
            command("down")
        if (logged := (folder / "log").read_text().count("Job terminated.")) != jobs:
            sys.exit(f"the event log has {logged} of {jobs} jobs")
        return jobs / seconds


def xargs(jobs: int) -> float:
    started = time.perf_counter()
    subprocess.run(["xargs", f"-P{SLOTS}", "-n1", "/bin/true"], input=b"x\n" * jobs, check=True)
    return jobs / (time.perf_counter() - started)


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--jobs", type=int, default=10_000)
parser.add_argument("--rounds", type=int, default=3)
options = parser.parse_args()
rounds = [(kuntur(options.jobs), xargs(options.jobs)) for _ in range(options.rounds)]
for ours, theirs in rounds:
    print(f"Kuntur {ours:6.0f}/s   xargs {theirs:6.0f}/s   ratio {ours / theirs:.2f}")
print(f"median ratio {statistics.median(ours / theirs for ours, theirs in rounds):.2f}")
