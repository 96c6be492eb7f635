"""`condor_q -analyze`, which answers with Kuntur's `why`."""

import sys
from collections import Counter

from kuntur.cli import ads
from kuntur.cli.explanation import explanation_lines
from kuntur.cli.terminal import Screen, hint, show
from kuntur.client.pool import Pool
from kuntur.compat.flags import Arguments
from kuntur.model import wording
from kuntur.model.api import Query, Selection


def analyze(pool: Pool, arguments: Arguments, selection: Selection, limit: int | None) -> int:
    examples = _examples(pool, selection, limit)
    if not examples:
        hint("No job in the queue matches. `kuntur why JOB` explains a finished one too.")
    screen = Screen.of(sys.stdout)
    for job, alike in examples.items():
        show(["", *explanation_lines(pool.why(job), screen)])
        if alike > 1:
            others = wording.count(alike - 1, "other job")
            show(["", f"The same goes for {others} of cluster {job.partition('.')[0]}."])
    return 0


def _examples(pool: Pool, selection: Selection, limit: int | None) -> Counter[str]:
    """One job for each set that would get the same answer, with the size of that set."""
    first_of: dict[tuple[object, ...], str] = {}
    examples: Counter[str] = Counter()
    query = Query(selection, ["ClusterId", "ProcId", "JobStatus"], limit, causes=True)
    for attrs in pool.jobs(query):
        job = ads.job_id(attrs)
        kind = (attrs["ClusterId"], attrs["JobStatus"], ads.text(attrs, "KunturCauseSummary"))
        examples[job if job in selection.ids else first_of.setdefault(kind, job)] += 1
    return examples
