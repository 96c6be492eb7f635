"""The pool's figures over time, in memory and of bounded size: the older, the coarser."""

import heapq
from collections import deque
from collections.abc import Sequence
from typing import Final

from kuntur.core.census import take_census
from kuntur.core.core import Core
from kuntur.model.jobs import State
from kuntur.model.page import Series
from kuntur.server.pausing import finish
from kuntur.server.web.tiles import resources_of

Sample = dict[tuple[str, str], float]
"""By kind and name. What is missing is zero."""

MOST_POINTS: Final = 720
OTHERS: Final = "all others"  # no user's name has a space
_MOST_USERS: Final = 12
_MOST_GROUPS: Final = 24
_MOST_FIGURES: Final = 200


class _Tier:
    def __init__(self, step: float) -> None:
        self.step = step
        self.points: deque[tuple[float, Sample]] = deque(maxlen=MOST_POINTS)
        self._averaged = 0

    def add(self, at: float, sample: Sample) -> None:
        """The last point is the mean of its step so far."""
        while self.points and self.points[-1][0] > at:
            self.points.pop()  # the clock was set back
        if not self.points or self.points[-1][0] // self.step != at // self.step:
            self.points.append((at, sample))
            self._averaged = 1
            return
        earlier, count = self.points.pop()[1], self._averaged
        keys = list(earlier | sample)[:_MOST_FIGURES]
        mean = {k: (earlier.get(k, 0) * count + sample.get(k, 0)) / (count + 1) for k in keys}
        self.points.append((at, mean))
        self._averaged += 1


class Recorder:
    STEP: Final = 5.0

    def __init__(self) -> None:
        # An hour, a day and a week.
        self._tiers = [_Tier(self.STEP), _Tier(120.0), _Tier(840.0)]

    def add(self, at: float, sample: Sample) -> None:
        for tier in self._tiers:
            tier.add(at, sample)

    def series(self, now: float, seconds: float, kinds: Sequence[str]) -> Series:
        tier = next((t for t in self._tiers if t.step * MOST_POINTS >= seconds), self._tiers[-1])
        points = [point for point in tier.points if point[0] >= now - seconds]
        columns: dict[str, dict[str, list[float]]] = {kind: {} for kind in kinds}
        for key in sorted({key for _, sample in points for key in sample if key[0] in columns}):
            columns[key[0]][key[1]] = [round(sample.get(key, 0), 2) for _, sample in points]
        return Series(tier.step, [at for at, _ in points], columns)


async def take_sample(core: Core) -> Sample:
    sample: Sample = {}
    for name, amount in resources_of(core.machines.slots.each(core.machines.slots.shared)).items():
        sample["used", name], sample["total", name] = amount.used, amount.total
    for (state, cause), jobs in (await finish(take_census(core))).items():
        if state is State.IDLE:
            sample["waiting", str(cause)] = jobs
    shares = core.sharing.shares()
    using = sorted((user for user in shares.users if user.in_use), key=lambda each: -each.in_use)
    sample |= {("user", user.name): user.in_use for user in using[:_MOST_USERS]}
    if others := using[_MOST_USERS:]:
        sample["user", OTHERS] = sum(user.in_use for user in others)
    for group in heapq.nlargest(_MOST_GROUPS, shares.groups, key=lambda each: each.quota):
        sample["group", group.name], sample["quota", group.name] = group.in_use, group.quota
    return sample
