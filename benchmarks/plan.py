"""How large a run is, and which peers take part."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from benchmarks.systems.base import System

AnySystem = TypeVar("AnySystem", bound=System)


@dataclass
class Plan:
    rounds: int = 3
    size: float = 1.0
    skipped: dict[str, str] = field(default_factory=dict)  # peers, with the reason
    used: dict[str, str] = field(default_factory=dict)  # peers, with their settings

    def sized(self, count: int, least: int = 1) -> int:
        return max(least, round(count * self.size))

    def peers(self, *kinds: type[System]) -> list[type[System]]:
        """Those of them that can run here."""
        for kind in kinds:
            if kind.name not in self.skipped and (reason := kind.missing()):
                self.skipped[kind.name] = reason
        return [kind for kind in kinds if kind.name not in self.skipped]

    @contextmanager
    def running(self, kind: type[AnySystem], **options: Any) -> Iterator[AnySystem]:
        with tempfile.TemporaryDirectory(prefix="bench-", ignore_cleanup_errors=True) as folder:
            system = kind(Path(folder))
            with system.started(**options):
                self.used[kind.name] = system.settings()
                yield system
