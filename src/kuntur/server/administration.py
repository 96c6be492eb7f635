"""Requests about the pool's config and its machines."""

from kuntur.model.upkeep import NamedSetting, Reconfiguration, Reconfigure, SettingsQuery
from kuntur.server.context import Call


async def reconfig(call: Call[Reconfigure]) -> Reconfiguration:
    return await call.server.reconfigurer.apply(call.caller.user, call.body.machines)


async def settings(call: Call[SettingsQuery]) -> list[NamedSetting]:
    return call.server.reconfigurer.settings(call.body)
