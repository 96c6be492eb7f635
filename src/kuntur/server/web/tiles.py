"""Machines at a glance."""

from collections.abc import Iterable
from typing import Final

from kuntur.core.machines import Machine
from kuntur.core.slots import Slot
from kuntur.model.page import Amount, Condition, Tile

_SHOWN: Final = ("Cpus", "Memory", "GPUs")


def resources_of(slots: Iterable[Slot]) -> dict[str, Amount]:
    amounts = {name: Amount(0, 0) for name in _SHOWN}
    for slot in slots:
        for name, amount in amounts.items():
            total = slot.total.get(name, 0)
            amount.total += total
            amount.used += total - slot.free.get(name, 0)
    return {name: amount for name, amount in amounts.items() if amount.total}


def condition_of(machine: Machine) -> Condition:
    slots = machine.slots.values()
    if not slots:
        return "away"
    if "health" in machine.marks:
        return "set aside"
    if "drain" in machine.marks:
        return "draining" if machine.jobs else "drained"
    if machine.jobs:
        return "busy" if any(slot.is_open for slot in slots) else "full"
    return "closed" if all(slot.ad.find("isowner") is True for slot in slots) else "idle"


def tile_of(machine: Machine) -> Tile:
    marks = machine.marks.get("drain", {}) | machine.marks.get("health", {})
    note = marks.get("KunturSetAside") or marks.get("DrainReason") or ""
    resources = resources_of(machine.slots.values())
    return Tile(machine.name, condition_of(machine), len(machine.jobs), resources, str(note))
