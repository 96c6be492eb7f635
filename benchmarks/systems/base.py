"""What every system offers to the rows."""

import socket
import subprocess
import time
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, suppress
from itertools import count
from pathlib import Path
from typing import Any

import psutil

SLOTS = 64
PEERS = Path(__file__).parents[2] / "peers"
_LOOPBACK = "127.0.0.1"


class System:
    name: str

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._numbers = count()

    @classmethod
    def missing(cls) -> str:
        """Why it cannot run here, if it cannot."""
        return ""

    def started(self) -> AbstractContextManager[None]:
        raise NotImplementedError

    def settings(self) -> str:
        raise NotImplementedError

    def run_true(self, jobs: int) -> float:
        """Seconds from the submit of that many `/bin/true` to the last exit."""
        raise NotImplementedError

    def run_clock(self, output: Path) -> float:
        """Run the `clock` to its end, and return the time of day just before its submit."""
        raise NotImplementedError

    def rate(self, jobs: int) -> float:
        return jobs / self.run_true(jobs)

    def milliseconds_to_start(self) -> float:
        submitted_at = self.run_clock(output := self.new_file("out"))
        return 1000 * (float(output.read_text().partition(",")[0]) - submitted_at)

    def new_file(self, suffix: str, text: str | None = None) -> Path:
        path = self.folder / f"{next(self._numbers)}.{suffix}"
        if text is not None:
            path.write_text(text)
        return path


def clock(output: Path) -> tuple[str, str]:
    """A command that prints when it began. Its argument is its own, as its output is."""
    return "/bin/date", f"+%s.%N,{output.stem}"


def output_of(*command: object, **options: Any) -> str:
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    if done.returncode:
        raise RuntimeError(f"{done.args} failed with {done.returncode}: {done.stderr}")
    return done.stdout


def wait_until(condition: Callable[[], object], what: str, poll: float = 0.05) -> None:
    deadline = time.monotonic() + 600
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited ten minutes for {what}")
        time.sleep(poll)


def check_count(what: str, found: int, expected: int) -> None:
    if found != expected:
        raise RuntimeError(f"{what}: expected {expected}, and found {found}")


def free_port(followers: int = 0) -> int:
    while True:
        with socket.create_server((_LOOPBACK, 0)) as server, suppress(OSError, OverflowError):
            port = server.getsockname()[1]
            for offset in range(1, followers + 1):
                socket.create_server((_LOOPBACK, port + offset)).close()
            return port


def pss(processes: Iterable[psutil.Process]) -> int:
    """Bytes of memory, with each shared page divided among those that share it."""
    total = 0
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            total += process.memory_full_info().pss
    return total
