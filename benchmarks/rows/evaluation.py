"""A job's `Requirements` against a slot, by the same calls in both ClassAd libraries."""

import time
from collections.abc import Iterator
from functools import partial
from importlib import import_module
from importlib.metadata import version
from importlib.util import find_spec
from typing import Any

from benchmarks.large_pool import batches, job_ad, machines, slot_ad
from benchmarks.plan import Plan
from benchmarks.results import Row, Target, interleave
from benchmarks.systems.base import check_count


def measure(plan: Plan) -> Iterator[Row]:
    libraries = {"Kuntur": import_module("kuntur.classad")}
    if find_spec("classad2"):
        libraries["`classad2`"] = import_module("classad2")
        plan.used["`classad2`"] = f"{version('htcondor')}, from the `htcondor` wheel."
    else:
        plan.skipped["classad2"] = "not installed (pip install '.[bench]')"
    jobs = [str(job_ad(batch)) for batch in batches(20, 20, 1, fit=True)]
    slots = [str(slot_ad(slot)) for _, slot in machines(plan.sized(1_000, least=20), cpus=8)]
    trials, matches = {}, []
    for name, library in libraries.items():
        ads = list(map(library.ClassAd, jobs)), list(map(library.ClassAd, slots))
        trials[name] = partial(_rate, *ads, seconds=plan.sized(1_000) / 1000)
        matches.append(_count_matches(*ads))
    check_count("matches that both libraries find", min(matches), max(matches))
    yield Row(
        "evaluation",
        "A job's `Requirements` against a slot",
        "evaluations/s",
        interleave(2 * plan.rounds, trials),
        [Target("Kuntur", "at least", 5, "`classad2`")],
        [f"{matches[0]:,} of the {len(jobs) * len(slots):,} pairs pass every clause."],
    )


def _count_matches(jobs: list[Any], slots: list[Any]) -> int:
    """By the quickest call of `classad2`, whose `matches` takes half as long again."""
    wanted = [(job.lookup("Requirements"), job) for job in jobs]
    return sum(wants.eval(job, slot) is True for wants, job in wanted for slot in slots)


def _rate(jobs: list[Any], slots: list[Any], seconds: float) -> float:
    """Both libraries go on for as long, so that neither's figure is that of one moment."""
    began, done = time.process_time(), 0
    while (taken := time.process_time() - began) < seconds:
        _count_matches(jobs, slots)
        done += len(jobs) * len(slots)
    return done / taken
