"""The floor: a program that schedules nothing and stores nothing."""

import time
from contextlib import AbstractContextManager, nullcontext

from benchmarks.systems.base import SLOTS, System, output_of

_COMMAND = ("xargs", f"-P{SLOTS}", "-n1", "/bin/true")


class Xargs(System):
    name = "xargs"

    def started(self) -> AbstractContextManager[None]:
        return nullcontext()

    def settings(self) -> str:
        return f"`{' '.join(_COMMAND)}`. It schedules nothing and stores nothing."

    def run_true(self, jobs: int) -> float:
        began = time.perf_counter()
        output_of(*_COMMAND, input="x\n" * jobs)
        return time.perf_counter() - began
