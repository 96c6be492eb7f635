"""What a machine offers in all, from its config and its hardware."""

import re
from typing import Final

from kuntur.classad.ad import Ad, to_plain
from kuntur.classad.plain import Attrs
from kuntur.config.settings import Config
from kuntur.errors import KunturError
from kuntur.model.jobs import Resources
from kuntur.worker.hardware import Hardware, Inventory

GPUS: Final = "GPUs"
MOST_UNITS: Final = 4096
_NAME: Final = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_TAKEN: Final = frozenset({"cpus", "memory", "disk", "swap", "slots"})


def standard_resources(config: Config, hardware: Hardware) -> Resources:
    cpus = _amount(config, "NUM_CPUS", hardware.cpus)
    cpus = min(cpus, config.integer("MAX_NUM_CPUS") or cpus)
    disk = config.integer("DISK", hardware.disk) - 1024 * config.integer("RESERVED_DISK")
    whole_memory = _amount(config, "MEMORY", hardware.memory)
    memory = whole_memory - config.integer("RESERVED_MEMORY")
    if memory < 0:
        raise KunturError(
            f"RESERVED_MEMORY is more than the {whole_memory} MiB that there are",
            fix="give it in MiB, and leave some for jobs",
            place=config.place("RESERVED_MEMORY"),
        )
    return {"Cpus": cpus, "Memory": memory, "Disk": max(0, disk)}


def _amount(config: Config, knob: str, allowed: int | None) -> int:
    amount = config.integer(knob)
    return amount if allowed is None or config.is_set(knob) else min(amount, allowed)


def custom_resources(config: Config, hardware: Hardware) -> dict[str, Inventory]:
    """What is declared takes the place of what was found."""
    found = {name.lower(): (name, each) for name, each in hardware.inventories.items()}
    for name, knob in config.family("MACHINE_RESOURCE_<name>").items():
        if name.lower() in _TAKEN or not _NAME.fullmatch(name):
            raise KunturError(
                f"{name} cannot be the name of a custom resource",
                fix="use letters, digits and _; NUM_CPUS, MEMORY and DISK set the usual three",
                place=config.place(knob),
            )
        _, discovered = found.get(name.lower(), (name, Inventory(0)))
        found[name.lower()] = name, _declared(config, knob, name, discovered)
    allowed = {name.lower() for name in config.names("MACHINE_RESOURCE_NAMES")}
    return {
        GPUS if key == "gpus" else name: inventory
        for key, (name, inventory) in found.items()
        if not allowed or key in allowed
    }


def _declared(config: Config, knob: str, name: str, discovered: Inventory) -> Inventory:
    words = config.names(knob)
    text = config.text(knob) or ""
    # `2 * 4` is a quantity, and `0, 1` a list of two names.
    if re.fullmatch(r"[-+*/(). \d]+", text) and not re.search(r"\d\s+\d", text):
        amount = config.integer(knob)
        if amount < 0 or (name.lower() == "gpus" and amount > MOST_UNITS):
            raise KunturError(
                f"{knob} cannot be {amount}",
                fix="give the number that the machine has",
                place=config.place(knob),
            )
        if name.lower() != "gpus":
            return Inventory(amount)
        # A GPU needs a name, or jobs could not be kept off each other's.
        enough = len(discovered.units) >= amount
        words = list(discovered.units)[:amount] if enough else [f"CUDA{n}" for n in range(amount)]
    if len(set(words)) < len(words):
        raise KunturError(
            f"{knob} names a unit twice",
            fix="give each unit a name of its own, or give a quantity",
            place=config.place(knob),
        )
    units = {word: discovered.units.get(word) or {"Id": word} for word in words}
    return Inventory(len(units), units, discovered.attrs)


def unit_attributes(resource: str, units: dict[str, Attrs]) -> Attrs:
    """How a slot's ad shows its named units, and the properties that they all have."""
    attrs: Attrs = {
        f"Assigned{resource}": ",".join(units),
        f"Available{resource}": to_plain(tuple(Ad.from_attrs(each) for each in units.values())),
    }
    for name, value in next(iter(units.values()), {}).items():
        if name != "Id" and all(each.get(name) == value for each in units.values()):
            attrs[f"{resource}_{name}"] = value
    return attrs
