"""Long work for a query, which must leave the loop time for its other work."""

import asyncio
import time
from collections.abc import Generator
from typing import Final, TypeVar

# Another request takes a dozen turns of the loop, and waits this long in each.
_LONGEST_TURN: Final = 0.0003

Result = TypeVar("Result")


class Pace:
    """A costly constraint gives the loop back long before the end of its page."""

    def __init__(self) -> None:
        self._due = time.monotonic() + _LONGEST_TURN

    @property
    def is_due(self) -> bool:
        return time.monotonic() > self._due

    async def keep(self) -> None:
        if self.is_due:
            await asyncio.sleep(0)
            self._due = time.monotonic() + _LONGEST_TURN


async def finish(work: Generator[None, None, Result]) -> Result:
    """The loop does its other work at each pause."""
    while True:
        try:
            next(work)
        except StopIteration as done:
            result: Result = done.value
            return result
        await asyncio.sleep(0)
