"""Whose job is tried next: the submitter with the best standing, and that submitter's first."""

import heapq
from collections import Counter
from collections.abc import Callable

from kuntur.core.jobs import Job
from kuntur.core.matching.classes import Classes, JobClass
from kuntur.model.jobs import Attempt


class EqualShares:
    """Whoever has the least running goes first."""

    def __init__(self) -> None:
        self._running: Counter[str] = Counter()

    def begin(self, job: Job, attempt: Attempt) -> None:
        self._running[job.cluster.record.owner] += 1

    def end(self, job: Job, attempt: Attempt) -> None:
        self._running[job.cluster.record.owner] -= 1

    def standing(self, submitter: str) -> float:
        return self._running[submitter]


class Turns:
    """The classes that are worth trying. One that was tried in vain waits to be woken."""

    def __init__(self, classes: Classes, standing: Callable[[str], float]) -> None:
        self._classes = classes
        self._standing = standing  # the lower, the sooner
        self._ready: dict[str, list[tuple[int, int, JobClass]]] = {}
        self._order: list[tuple[float, int, str]] = []
        self.blocked: dict[JobClass, None] = {}  # slots suit them, and none will have them now
        self.parked: dict[JobClass, None] = {}  # no slot suits them

    def __bool__(self) -> bool:
        return bool(self._ready)

    def offer(self, job_class: JobClass) -> None:
        """List it by its first job. An older entry of its own is dropped when that is reached."""
        if job_class in self.blocked or job_class in self.parked:
            return
        if job_class.turns and job_class.listed_turn != job_class.turns[0]:
            job_class.listed_turn = turn = job_class.turns[0]
            ready = self._ready.setdefault(job_class.submitter, [])
            heapq.heappush(ready, (turn, job_class.id, job_class))

    def wake(self, sleepers: dict[JobClass, None]) -> None:
        woken = list(sleepers)
        sleepers.clear()
        for job_class in woken:
            self.offer(job_class)

    def set_aside(self, job_class: JobClass, sleepers: dict[JobClass, None]) -> None:
        job_class.listed_turn = None
        sleepers[job_class] = None

    def forget(self, job_class: JobClass) -> None:
        self.blocked.pop(job_class, None)
        self.parked.pop(job_class, None)

    def begin_pass(self) -> None:
        self._order = [self._entry(submitter) for submitter in self._ready]
        heapq.heapify(self._order)

    def _entry(self, submitter: str) -> tuple[float, int, str]:
        return self._standing(submitter), self._ready[submitter][0][1], submitter

    def next(self) -> tuple[JobClass, Job] | None:
        while self._order:
            submitter = self._order[0][2]
            if found := self._first_of(submitter):
                return found
            heapq.heappop(self._order)
            del self._ready[submitter]
        return None

    def placed(self) -> None:
        """The submitter whose turn it was now has more."""
        heapq.heapreplace(self._order, self._entry(self._order[0][2]))

    def _first_of(self, submitter: str) -> tuple[JobClass, Job] | None:
        ready = self._ready[submitter]
        while ready:
            turn, number, job_class = ready[0]
            if job_class.listed_turn != turn:
                heapq.heappop(ready)
            elif job_class.retired or (job := self._classes.first(job_class)) is None:
                job_class.listed_turn = None
            elif job.turn == turn:
                return job_class, job
            else:
                job_class.listed_turn = job.turn
                heapq.heapreplace(ready, (job.turn, number, job_class))
        return None
