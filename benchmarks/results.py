"""What a run measured, in the form that is printed, saved and drawn."""

import math
import statistics
from collections.abc import Callable, Iterator, Mapping
from typing import Literal

from msgspec import Struct, field

Samples = dict[str, list[float]]


class Target(Struct):
    """A bound on one median: as a multiple of another, or in the row's unit."""

    subject: str
    relation: Literal["at least", "at most"]
    bound: float
    against: str = ""


class Row(Struct):
    name: str
    title: str
    unit: str
    samples: Samples
    targets: list[Target] = []
    notes: list[str] = []

    def median(self, subject: str) -> float:
        return statistics.median(self.samples[subject])

    def figure(self, subject: str) -> str:
        """The median, with the range of a few samples or the middle half of many."""
        samples = self.samples[subject]
        text = f"{rounded(self.median(subject))} {self.unit}"
        if len(samples) == 1:
            return text
        spread = sorted(samples) if len(samples) < 8 else statistics.quantiles(samples)
        return f"{text} ({rounded(spread[0])} to {rounded(spread[-1])})"

    def reached(self, target: Target) -> float:
        return self.median(target.subject) / (self.median(target.against) if target.against else 1)

    def verdict(self, target: Target) -> str:
        if target.against and target.against not in self.samples:
            return f"against {target.against}: not measured"
        reached, bound = self.reached(target), target.bound
        met = reached >= bound if target.relation == "at least" else reached <= bound
        if target.against and 0 < reached < 0.1:
            amount = f"1/{rounded(1 / reached)} of {target.against}"
            wanted = f"1/{1 / bound:g}" if bound < 0.1 else f"{bound:g}"
        else:
            measure = f"times {target.against}" if target.against else self.unit
            amount, wanted = f"{rounded(reached)} {measure}", f"{bound:g}"
        outcome = "met" if met else "MISSED"
        return f"{target.subject}: {amount} ({target.relation} {wanted}: {outcome})"

    def lines(self) -> Iterator[str]:
        yield self.title
        width = max(map(len, self.samples))
        yield from (f"  {subject:{width}}  {self.figure(subject)}" for subject in self.samples)
        yield from (f"  => {self.verdict(target)}" for target in self.targets)
        yield from (f"  {note}" for note in self.notes)


class Run(Struct):
    date: str
    machine: str
    rows: list[Row] = field(default_factory=list)
    peers: dict[str, str] = field(default_factory=dict)  # each one's version and settings


def rounded(number: float) -> str:
    """To three significant digits."""
    places = 2 - math.floor(math.log10(abs(number))) if number else 0
    return f"{round(number, places):,.{max(places, 0)}f}"


def interleave(rounds: int, trials: Mapping[str, Callable[[], float]]) -> Samples:
    """Each takes its turn in every round, so that a busy spell of the machine slows all alike."""
    samples: Samples = {name: [] for name in trials}
    for _ in range(rounds):
        for name, trial in trials.items():
            samples[name].append(trial())
    return samples
