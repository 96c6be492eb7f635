"""`param`, and the version that programs ask for."""

import os
from collections.abc import Iterator, MutableMapping
from contextlib import suppress
from functools import cache
from typing import Any

from kuntur.client.home import pool_home
from kuntur.compat.condor_version import version_lines
from kuntur.compat.htcondor2.failures import raising_as_htcondor
from kuntur.config.knob import Kind
from kuntur.config.knobs import find_knob
from kuntur.config.load import load_condor_config
from kuntur.config.settings import Config
from kuntur.errors import KunturError

_overrides: dict[str, str] = {}


def version() -> str:
    """As `condor_version` prints it."""
    return version_lines()[0]


def platform() -> str:
    """As `condor_version` prints it."""
    return version_lines()[1]


@cache
def current_config() -> Config:
    environ = os.environ | {f"_CONDOR_{name}": text for name, text in _overrides.items()}
    with raising_as_htcondor():
        return load_condor_config(pool_home(os.environ), environ, "SUBMIT")


def reload_config() -> None:
    """Read the files and the environment again, and forget what was set in `param`."""
    _overrides.clear()
    current_config.cache_clear()


class _Param(MutableMapping[str, Any]):
    """The configuration. What is set here holds for this process alone."""

    def __getitem__(self, key: str) -> Any:
        config = current_config()
        if not (text := config.text(key)):
            raise KeyError(key)
        typed = {Kind.BOOLEAN: config.boolean, Kind.INTEGER: config.integer, Kind.REAL: config.real}
        if (knob := find_knob(key)) and knob.kind in typed:
            with suppress(KunturError):
                return typed[knob.kind](key)
        return text

    def __setitem__(self, key: str, value: Any) -> None:
        _overrides[key.upper()] = str(value)
        current_config.cache_clear()

    def __delitem__(self, key: str) -> None:
        if key not in self:
            raise KeyError(key)
        self[key] = ""

    def __iter__(self) -> Iterator[str]:
        return (name for name in current_config().knobs() if name in self)

    def __len__(self) -> int:
        return sum(1 for _ in self)


param = _Param()
