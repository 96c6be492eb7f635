"""`/bin/true` jobs on 64 slots, from the submit to the last exit."""

from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial

from benchmarks.plan import Plan
from benchmarks.results import Row, Target, interleave
from benchmarks.systems.base import SLOTS
from benchmarks.systems.htcondor import HTCondor
from benchmarks.systems.hyperqueue import HyperQueue
from benchmarks.systems.kuntur import Kuntur
from benchmarks.systems.slurm import Slurm
from benchmarks.systems.xargs import Xargs

_JOBS = 10_000
# On a personal pool, only a job that asks for memory gets a cgroup. On a shared one, all do.
_MEMORY = "request_memory = 100"
# Each has work for five to ten seconds.
_PEER_JOBS = {HyperQueue: 2_000, Slurm: 256, HTCondor: 192}


def measure(plan: Plan) -> Iterator[Row]:
    jobs = plan.sized(_JOBS)
    peers = {kind: plan.sized(_PEER_JOBS[kind]) for kind in plan.peers(*_PEER_JOBS)}
    with ExitStack() as stack:
        ours = stack.enter_context(plan.running(Kuntur))
        without = stack.enter_context(plan.running(Kuntur, config="BASE_CGROUP ="))
        limited = stack.enter_context(plan.running(Kuntur, request=_MEMORY))
        trials = {
            "Kuntur": partial(ours.rate, jobs),
            "xargs": partial(stack.enter_context(plan.running(Xargs)).rate, jobs),
            "Kuntur, cgroups off": partial(without.rate, jobs),
            "Kuntur, with a memory limit": partial(limited.rate, jobs),
        }
        for kind, count in peers.items():
            trials[kind.name] = partial(stack.enter_context(plan.running(kind)).rate, count)
        before = ours.cpu_seconds()
        samples = interleave(plan.rounds, trials)
        used = ours.cpu_seconds() - before

    title = f"{jobs:,} `/bin/true` jobs on {SLOTS} slots, submit to last exit"
    row = Row("throughput", title, "jobs/s", samples, [Target("Kuntur", "at least", 0.7, "xargs")])
    each = (f"{part} {1e6 * cpu / jobs / plan.rounds:.0f}" for part, cpu in used.items())
    row.notes.append(f"Microseconds of CPU for each of Kuntur's jobs: {', '.join(each)}.")
    if peers:
        best = max((kind.name for kind in peers), key=row.median)
        row.targets.append(Target("Kuntur", "at least", 2, best))
        fewer = (f"{kind.name} {count:,}" for kind, count in peers.items())
        row.notes.append(f"The slower peers run fewer jobs: {', '.join(fewer)}.")
    yield row
