"""Each machine's latest failures. The journal has them by job, and not by machine."""

from collections import deque
from typing import Final

from kuntur.model import events
from kuntur.model.causes import Cause, Code
from kuntur.model.feed import Event
from kuntur.model.ids import JobId
from kuntur.model.records import Batch
from kuntur.server.engine import Engine

_MOST_OF_MACHINE: Final = 10
_MOST_MACHINES: Final = 10_000
_ENDS: Final[dict[type, str]] = {
    events.Returned: "did not start",
    events.Evicted: "evicted",
    events.Held: "held",
    events.Removed: "removed",
    events.Completed: "failed",
}


class Failures:
    def __init__(self, engine: Engine) -> None:
        self._by_machine: dict[str, deque[Event]] = {}
        self._placed: dict[JobId, str] = {
            job.id: machine.name
            for machine in engine.core.machines.by_name.values()
            for job in machine.jobs
        }
        engine.on_commit.append(self._read)

    def of(self, machine: str) -> list[Event]:
        """The newest first."""
        return list(self._by_machine.get(machine, ()))

    def _read(self, batch: Batch) -> None:
        for entry in batch.entries:
            event = entry.event
            if type(event) is events.Placed:
                self._placed[event.job] = event.share.machine
            elif type(event) in _ENDS and isinstance(event, events.JobEvent):
                machine = self._placed.pop(event.job, "")
                cause: Cause | None = getattr(event, "cause", getattr(event, "failure", None))
                if machine and cause and cause.code is not Code.USER_ACTION:
                    self._note(entry.seq, event, machine, cause)

    def _note(self, position: int, event: events.JobEvent, machine: str, cause: Cause) -> None:
        latest = self._by_machine.pop(machine, None) or deque(maxlen=_MOST_OF_MACHINE)
        kind, job = _ENDS[type(event)], str(event.job)
        failure = Event(position, event.at, kind, job, "", 1, machine, cause.code, cause.summary)
        latest.appendleft(failure)
        self._by_machine[machine] = latest
        if len(self._by_machine) > _MOST_MACHINES:
            del self._by_machine[next(iter(self._by_machine))]
