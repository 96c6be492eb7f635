"""HyperQueue, from its wheel. It listens on every address, so it gets a network of its own."""

import json
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

from benchmarks.systems.base import SLOTS, System, clock, output_of

_ISOLATE = ("unshare", "--map-root-user", "--net", "--uts")
_CLUSTER = Path(__file__).with_name("hyperqueue_cluster.py")


class HyperQueue(System):
    name = "HyperQueue"

    @classmethod
    def missing(cls) -> str:
        if not find_spec("hyperqueue"):
            return "not installed (pip install '.[bench]')"
        try:
            output_of(*_ISOLATE, "true")
        except (OSError, RuntimeError):
            return "this user may not make a network namespace"
        return ""

    @contextmanager
    def started(self) -> Iterator[None]:
        command = [*_ISOLATE, sys.executable, "-P", _CLUSTER, str(SLOTS)]
        with (
            (self.folder / "errors").open("w") as errors,
            subprocess.Popen(
                command,
                cwd=self.folder,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
                text=True,
            ) as self._cluster,
        ):
            self.run_true(1)
            yield

    def settings(self) -> str:
        return (
            f"{version('hyperqueue')}, with {SLOTS} cores, one job of many tasks, no output files "
            "and no journal, so it stores nothing. Its server and worker run inside a Python "
            "process, and the standalone program may be faster."
        )

    def _run(self, command: tuple[str, ...], tasks: int, output: str | None) -> list[float]:
        print(json.dumps([command, tasks, output]), file=self._cluster.stdin, flush=True)
        if not (answer := self._cluster.stdout.readline()):
            raise RuntimeError(f"HyperQueue failed: {(self.folder / 'errors').read_text()}")
        return json.loads(answer)

    def run_true(self, jobs: int) -> float:
        submitted_at, ended_at = self._run(("/bin/true",), jobs, None)
        return ended_at - submitted_at

    def run_clock(self, output: Path) -> float:
        return self._run(clock(output), 1, str(output))[0]
