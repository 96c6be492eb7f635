"""Finding a machine on which programs start, and fail, while their siblings succeed elsewhere."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Final
from weakref import WeakKeyDictionary

from kuntur.classad.ad import Ad
from kuntur.core.jobs import Cluster, Job
from kuntur.core.machines import Machine, Machines
from kuntur.core.matching.matcher import Matcher
from kuntur.core.policy.exits import failure_of
from kuntur.core.upkeep.health import MOST_JOBS_NAMED, Health, SetAside
from kuntur.model.wording import count
from kuntur.model.worker_link import Ended

_FEWEST_JOBS: Final = 3
# How unlikely a run of failures must be, at the rate at which the cluster fails elsewhere. A
# machine that has run the cluster well has had many more chances to be unlucky.
_BY_CHANCE: Final = 1e-3
_BY_CHANCE_IF_PROVEN: Final = 1e-7


@dataclass
class _Streak:
    ad: Ad  # of its latest job
    ending: str
    jobs: dict[str, None] = field(default_factory=dict)
    length: int = 0


@dataclass
class _Results:
    """One cluster's, by machine."""

    succeeded: Counter[str] = field(default_factory=Counter)
    failed: Counter[str] = field(default_factory=Counter)
    streaks: dict[str, _Streak] = field(default_factory=dict)
    # Over the machines with a success, so that two black holes do not excuse each other.
    successes: int = 0
    failures: int = 0
    suspects: dict[str, None] = field(default_factory=dict)


class ExitCodes:
    def __init__(self, machines: Machines, matcher: Matcher, health: Health) -> None:
        self._machines = machines
        self._matcher = matcher
        self._health = health
        self._results: WeakKeyDictionary[Cluster, _Results] = WeakKeyDictionary()

    def screen(self, machine: Machine, job: Job, end: Ended) -> Ended:
        if end.exit is None or not job.is_running or not job.attempt or job.attempt.share.local:
            return end
        name, cluster = machine.name, job.cluster
        if (results := self._results.get(cluster)) is None:
            results = self._results[cluster] = _Results()
        if failure_of(job.ad(), end.exit, name) is None:
            self._health.worked(name, job, by_exit=True)
            results.failures += 0 if results.succeeded[name] else results.failed[name]
            results.succeeded[name] += 1
            results.successes += 1
            results.streaks.pop(name, None)
            results.suspects.pop(name, None)
            for suspect in list(results.suspects)[:_FEWEST_JOBS]:
                self._judge(suspect, cluster, results)
        elif not self._health.failed(name, job, by_exit=True):
            results.failed[name] += 1
            results.failures += bool(results.succeeded[name])
            streak = results.streaks.setdefault(name, _Streak(job.ad(), end.exit.label))
            streak.ad, streak.ending = job.ad(), end.exit.label
            # One bad job that is retried says nothing about the machine.
            streak.length += str(job.id) not in streak.jobs
            if len(streak.jobs) < MOST_JOBS_NAMED:
                streak.jobs[str(job.id)] = None
            if streak.length >= _FEWEST_JOBS:
                self._judge(name, cluster, results)
        return end

    def _judge(self, name: str, cluster: Cluster, results: _Results) -> None:
        # It goes to the back, so that each suspect has its turn.
        results.suspects.pop(name, None)
        results.suspects[name] = None
        streak, proven = results.streaks[name], results.succeeded[name]
        successes = results.successes - proven
        failures = results.failures - (results.failed[name] if proven else 0)
        rate = (failures + 1) / (successes + failures + 2)
        bar = _BY_CHANCE_IF_PROVEN if proven else _BY_CHANCE
        if not successes or rate**streak.length > bar:
            return
        self._matcher.refresh()
        usable = self._health.usable(self._matcher.classes.trial(streak.ad, cluster))
        if not usable & ~self._machines.bits_of(name):
            return
        del results.streaks[name], results.suspects[name]
        reason = (
            f"{name} failed {count(streak.length, 'job')} of cluster {cluster.id} in a row, "
            f"the last with {streak.ending}, while {successes:,} succeeded elsewhere"
        )
        jobs, owners = list(streak.jobs), [cluster.record.owner]
        self._health.accuse(
            SetAside(name, reason, (streak.ending,), {}, jobs, streak.length, owners, by_exit=True)
        )
