"""The time of day, watched for steps: a lease must not end because someone set the clock."""

import time

_STEADY = getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC)
_SMALLEST_STEP = 1.0


class Clock:
    def __init__(self) -> None:
        self._offset = time.time() - time.clock_gettime(_STEADY)

    def now(self) -> float:
        return time.time()

    def has_stepped(self) -> bool:
        """Since this was last asked."""
        before, self._offset = self._offset, time.time() - time.clock_gettime(_STEADY)
        return abs(self._offset - before) > _SMALLEST_STEP
