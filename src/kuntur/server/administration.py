"""Requests about the pool's config and its machines."""

import re

from msgspec.structs import replace

from kuntur.model.upkeep import (
    Affected,
    CancelDrain,
    Dismiss,
    Drain,
    NamedSetting,
    Reconfiguration,
    Reconfigure,
    SettingsQuery,
    VacateMachines,
)
from kuntur.server.access import Right
from kuntur.server.context import Call

_SECRET = re.compile(r"DATABASE_URL|PASSWORD|SECRET|kuntur_[0-9a-f]{64}|://[^/@ ]*:[^/@ ]*@", re.I)


async def reconfig(call: Call[Reconfigure]) -> Reconfiguration:
    return await call.server.reconfigurer.apply(call.caller.user, call.body.machines)


async def order(call: Call[Drain | CancelDrain | VacateMachines | Dismiss]) -> list[Affected]:
    return await call.ask(list[Affected])


async def settings(call: Call[SettingsQuery]) -> list[NamedSetting]:
    found = call.server.reconfigurer.settings(call.body)
    return found if call.visitor.may(Right.ADMINISTER) else list(map(_without_password, found))


def _without_password(setting: NamedSetting) -> NamedSetting:
    if not setting.value or not _SECRET.search(f"{setting.name} {setting.value}"):
        return setting
    return replace(setting, value="(shown only to administrators)")
