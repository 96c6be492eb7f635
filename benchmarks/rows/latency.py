"""From a submit in Python to the job's first instruction: in an idle pool, and behind a backlog."""

import time
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial

from benchmarks.large_pool import batches
from benchmarks.plan import Plan
from benchmarks.results import Row, Target, interleave
from benchmarks.systems.base import System, check_count
from benchmarks.systems.htcondor import HTCondor
from benchmarks.systems.hyperqueue import HyperQueue
from benchmarks.systems.kuntur import Kuntur
from benchmarks.systems.slurm import Slurm

# What the waiting classes read, so that each fails on its own clause.
_MACHINE = """
START = TARGET.Project =!= "banned"
STARTD_ATTRS = Mips, RetiresAt
Mips = 30000
RetiresAt = 2147483647
"""
# Long enough for every system to have finished with the job before.
_REST = 0.02


def measure(plan: Plan) -> Iterator[Row]:
    waiting = plan.sized(100_000)
    crowded = f"Kuntur, {waiting:,} waiting"
    with ExitStack() as stack:
        systems: dict[str, System] = {
            name: stack.enter_context(plan.running(Kuntur, config=_MACHINE))
            for name in ("Kuntur", crowded)
        }
        backlog = [
            systems[crowded].submit(batch.text)
            for batch in batches(plan.sized(500, least=7), waiting, 1, fit=False)
        ]
        for kind in plan.peers(HyperQueue):
            systems[kind.name] = stack.enter_context(plan.running(kind))
        trials = {name: partial(_after_a_rest, system) for name, system in systems.items()}
        samples = interleave(plan.rounds * plan.sized(40), trials)
        check_count("jobs that still wait", sum(b.progress().idle for b in backlog), waiting)
    for kind in plan.peers(Slurm, HTCondor):
        with plan.running(kind) as slow:
            samples |= interleave(2 * plan.rounds, {kind.name: partial(_after_a_rest, slow)})
    targets = [
        Target("Kuntur", "at most", 1, "HyperQueue"),
        Target(crowded, "at most", 2, "Kuntur"),
    ]
    yield Row("latency", "From Python's submit to the first instruction", "ms", samples, targets)


def _after_a_rest(system: System) -> float:
    time.sleep(_REST)
    return system.milliseconds_to_start()
