"""What is said of whole batches: their counts, and the causes that their jobs share."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from kuntur.cli.explanation import coded
from kuntur.cli.terminal import Screen
from kuntur.model import wording
from kuntur.model.api import Progress, Tally

_COUNTS = ("total", "idle", "running", "suspended", "held", "succeeded", "failed", "removed")
_MOST_CAUSES = 5
_VERBS = {
    "waiting": ("waits", "wait"),
    "held": ("is held", "are held"),
    "failed": ("failed", "failed"),
}


class Trouble(NamedTuple):
    """A tally, with what befell its jobs."""

    state: str  # waiting, held or failed
    tally: Tally

    @property
    def sentence(self) -> str:
        """A summary speaks of one job, so several are told of through their example."""
        tally, (one, many) = self.tally, _VERBS[self.state]
        if tally.count == 1:
            return f"Job {tally.example} {one}: {tally.summary}"
        return f"{tally.count:,} jobs {many} like {tally.example}: {tally.summary}"


def combined(batches: Sequence[Progress]) -> Progress:
    """Several batches as one."""
    whole = Progress(0, "", "", min((each.submitted_at for each in batches), default=0.0), 0)
    for name in _COUNTS:
        setattr(whole, name, sum(getattr(each, name) for each in batches))
    for batch in batches:
        whole.waits += batch.waits
        whole.holds += batch.holds
        whole.failures += batch.failures
    return whole


def troubles(batch: Progress) -> list[Trouble]:
    """Those that need a person come first."""
    found = [
        *(Trouble("held", tally) for tally in batch.holds),
        *(Trouble("waiting", tally) for tally in batch.waits),
        *(Trouble("failed", tally) for tally in batch.failures),
    ]
    return sorted(
        found, key=lambda each: (each.state == "failed", not each.tally.lasting, -each.tally.count)
    )


def trouble_lines(found: Sequence[Trouble], screen: Screen, indent: int = 2) -> Iterator[str]:
    margin = " " * indent
    for trouble in found[:_MOST_CAUSES]:
        first, *rest = coded(trouble.sentence, trouble.tally.cause, screen, indent=indent + 2)
        yield margin + first
        yield from (f"{margin}  {line}" for line in rest)
    if others := found[_MOST_CAUSES:]:
        jobs = wording.count(sum(each.tally.count for each in others), "job")
        yield f"{margin}and {jobs} with {wording.count(len(others), 'other cause')}"


def counts(batch: Progress, names: Sequence[str] = _COUNTS[1:]) -> str:
    """Those that are not zero: `2 running, 5 idle`."""
    return ", ".join(f"{n:,} {name}" for name in names if (n := getattr(batch, name)))


def counts_json(batch: Progress) -> dict[str, int]:
    return {"jobs": batch.total} | {name: getattr(batch, name) for name in _COUNTS[1:]}
