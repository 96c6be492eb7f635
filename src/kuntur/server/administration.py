"""Requests about the pool's config and its machines."""

from msgspec.structs import replace

from kuntur.config.reported import looks_secret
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


async def reconfig(call: Call[Reconfigure]) -> Reconfiguration:
    done = await call.server.reconfigurer.apply(call.caller.user, call.body.machines)
    # A renewed certificate is in use by the time of the answer.
    await call.server.port.tend()
    return done


async def order(call: Call[Drain | CancelDrain | VacateMachines | Dismiss]) -> list[Affected]:
    return await call.ask(list[Affected])


async def settings(call: Call[SettingsQuery]) -> list[NamedSetting]:
    found = call.server.reconfigurer.settings(call.body)
    return found if call.visitor.may(Right.ADMINISTER) else list(map(_without_password, found))


def _without_password(setting: NamedSetting) -> NamedSetting:
    if not setting.value or not looks_secret(setting.name, setting.value):
        return setting
    return replace(setting, value="(shown only to administrators)")
