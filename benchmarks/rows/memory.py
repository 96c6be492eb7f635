"""How much the PSS of all of a system's own processes grows for each job."""

from collections.abc import Iterator
from functools import partial

from benchmarks.plan import Plan
from benchmarks.results import Row, Target, interleave, rounded
from benchmarks.systems.base import SLOTS, check_count, wait_until
from benchmarks.systems.htcondor import NO_MACHINE, HTCondor
from benchmarks.systems.kuntur import Kuntur

_SLEEPERS = """
executable = /bin/sleep
arguments = 600.$(Process)
output = out.$(Process)
log = sleepers.log
queue {}
"""
_WAITERS = """
executable = /bin/true
arguments = --sample $(sample) --seed $(seed)
output = $(sample).out
log = waiters.log
requirements = TARGET.HasLicence =?= true
queue sample, seed from {}
"""


def measure(plan: Plan) -> Iterator[Row]:
    """Each figure is taken once, since it needs a new pool and does not depend on the load."""
    has_peer = bool(plan.peers(HTCondor))

    ours, theirs = plan.sized(1_000), plan.sized(SLOTS)
    trials = {"Kuntur": partial(_while_running, plan, Kuntur, ours, cpus=ours)}
    with plan.running(Kuntur) as empty:
        notes = [f"With no jobs, Kuntur's four processes take {rounded(empty.memory() / 1e6)} MB."]
    if has_peer:
        trials["HTCondor"] = partial(_while_running, plan, HTCondor, theirs)
        notes.append(f"HTCondor runs {theirs} jobs.")
    title = f"Memory for each of {ours:,} running jobs"
    targets = [Target("Kuntur", "at most", 1 / 50, "HTCondor")]
    yield Row("running", title, "kB", interleave(1, trials), targets, notes)

    ours, theirs = plan.sized(200_000), plan.sized(10_000)
    trials, notes = {"Kuntur": partial(_while_idle, plan, Kuntur, ours)}, []
    if has_peer:
        trials["HTCondor"] = partial(_while_idle, plan, HTCondor, theirs, config=NO_MACHINE)
        notes.append(f"HTCondor queues {theirs:,} jobs.")
    title = f"Memory for each of {ours:,} idle jobs of one submission"
    targets = [Target("Kuntur", "at most", 500)]
    yield Row("idle", title, "bytes", interleave(1, trials), targets, notes)


def _while_running(plan: Plan, kind: type[Kuntur | HTCondor], jobs: int, **options: int) -> float:
    with plan.running(kind, **options) as system:
        before = system.memory()
        system.submit(_SLEEPERS.format(jobs))
        log = system.folder / "sleepers.log"
        wait_until(lambda: log.read_text().count("Job executing") == jobs, "the jobs to start")
        wait_until(lambda: system.running_jobs() == jobs, "the jobs' processes")
        return (system.memory() - before) / jobs / 1000


def _while_idle(plan: Plan, kind: type[Kuntur | HTCondor], jobs: int, **options: str) -> float:
    with plan.running(kind, **options) as system:
        rows = (f"sample-{n:07} {n * 2_654_435_761 % 2**32}\n" for n in range(jobs))
        text = _WAITERS.format(system.new_file("items", "".join(rows)))
        before = system.memory()
        batch = system.submit(text)
        log = system.folder / "waiters.log"
        wait_until(lambda: log.read_text().count("Job submitted") == jobs, "the event log", 0.5)
        if batch is not None:
            check_count("idle jobs", batch.progress().idle, jobs)
        return (system.memory() - before) / jobs
