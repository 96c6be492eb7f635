"""The whole pool, now and over time."""

from collections import Counter
from typing import Final

from kuntur.core.census import take_census
from kuntur.model.api import Nothing
from kuntur.model.page import Count, Overview, Series, SeriesQuery
from kuntur.server.context import Call
from kuntur.server.pausing import finish
from kuntur.server.web.tiles import condition_of, resources_of, tile_of

_MOST_TILES: Final = 1500
_ORDINARY: Final = ("full", "busy", "idle", "closed")


async def overview(call: Call[Nothing]) -> Overview:
    core = call.engine.reading()
    census = await finish(take_census(core))
    machines = {m: condition_of(m) for m in core.machines.by_name.values() if not m.is_agent}
    shown = sorted(machines, key=lambda m: (machines[m] in _ORDINARY, m.name))[:_MOST_TILES]
    found = Overview(
        [Count(state.label, cause, jobs) for (state, cause), jobs in census.most_common()],
        resources_of(core.machines.slots.each(core.machines.slots.shared)),
        Counter(machines.values()),
        list(map(tile_of, shown)),
    )
    await call.engine.synced()
    return found


async def series(call: Call[SeriesQuery]) -> Series:
    recorder, asked = call.server.page.recorder, call.body
    return recorder.series(call.engine.clock.now(), asked.seconds, asked.kinds)
