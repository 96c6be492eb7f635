"""Finding the jobs that a request names."""

import re
from collections.abc import Iterator
from typing import Final

from kuntur.classad.ad import EMPTY, Ad
from kuntur.classad.compiled import compile_expr
from kuntur.classad.parser import parse
from kuntur.classad.syntax import Expr
from kuntur.classad.values import truth
from kuntur.core.agenda import SLICE
from kuntur.core.inputs import Caller
from kuntur.core.jobs import Cluster, Job
from kuntur.core.likeness import Likeness
from kuntur.core.privacy import PRIVATE_ATTRS, veiled
from kuntur.core.queue import Queue, jobs_of
from kuntur.core.views import shown_job
from kuntur.model.api import Selection
from kuntur.model.ids import JobId, parse_job_id
from kuntur.model.jobs import State

_CALL: Final = re.compile(r"\w\s*\(")
_PLAIN_CHARACTERS: Final = 2000
_COSTLY_SLICE: Final = 8
_FEW_JOBS: Final = 10
_MADE_OF_PROC: Final = frozenset({"globaljobid"})


class Selector:
    """A `Selection`, parsed. Raises KunturError if an id or the constraint is malformed."""

    def __init__(self, selection: Selection, caller: Caller) -> None:
        self._caller = caller
        self.owners = frozenset(selection.owners)
        self.only_owner = caller.user if selection.mine and not caller.onlooker else None
        self._text = selection.constraint
        self.clusters: set[int] = set()
        self.procs: dict[int, set[int]] = {}
        for cluster, proc in map(parse_job_id, selection.ids):
            if proc is None:
                self.clusters.add(cluster)
            else:
                self.procs.setdefault(cluster, set()).add(proc)
        self.names_all = not selection.ids and not selection.owners
        self.constraint = parse(selection.constraint, old=True) if selection.constraint else None
        self._test = compile_expr(self.constraint) if self.constraint else None
        self._likeness = Likeness()
        self._untouched: tuple[Cluster | None, bool | None] = None, None  # the latest verdict

    @property
    def slice(self) -> int:
        """How many jobs to test between pauses. A call, or a long text, may take far longer."""
        plain = len(self._text) < _PLAIN_CHARACTERS and not _CALL.search(self._text)
        return SLICE if plain else _COSTLY_SLICE

    def names_whole(self, cluster: int, owner: str) -> bool:
        return self.only_owner in (None, owner) and (
            self.names_all or cluster in self.clusters or owner in self.owners
        )

    def names(self, job: JobId, owner: str) -> bool:
        return self.names_whole(job.cluster, owner) or (
            self.only_owner in (None, owner) and job.proc in self.procs.get(job.cluster, ())
        )

    def accepts(self, ad: Ad, now: float) -> bool:
        return self._test is None or truth(self._test(veiled(ad, self._caller), EMPTY, now))

    def accepts_job(self, job: Job, now: float) -> bool:
        """Most constraints cannot tell a cluster's untouched jobs apart, which then need no ads."""
        if self.constraint is None:
            return True
        if job.changes is None:
            if self._untouched[0] is not job.cluster:
                self._untouched = job.cluster, self._verdict(self.constraint, job, now)
            if (verdict := self._untouched[1]) is not None:
                return verdict
        return self.accepts(shown_job(job.ad(), now), now)

    def _verdict(self, constraint: Expr, sample: Job, now: float) -> bool | None:
        cluster = sample.cluster
        if len(cluster.jobs) < _FEW_JOBS or PRIVATE_ATTRS.lower() in cluster.varying:
            return None
        ad = veiled(shown_job(sample.ad(), now), self._caller)
        return self._likeness.verdict(constraint, ad, cluster.telling | _MADE_OF_PROC, now)

    def accepts_unmade(self, cluster: Cluster, now: float) -> bool:
        """Jobs that are not yet made have no ads, so only what they share can choose them."""
        if self.constraint is None:
            return True
        ad = Ad.from_attrs(cluster.record.edits, cluster.shared)
        ad["JobStatus"] = (State.HELD if cluster.record.held else State.IDLE).value
        varying = cluster.telling.difference(ad.own)
        return bool(self._likeness.verdict(self.constraint, veiled(ad, self._caller), varying, now))

    def clusters_in(self, queue: Queue) -> list[Cluster]:
        """Those with any job that is named."""
        by_id = not self.names_all and not self.owners
        ids = self.clusters | self.procs.keys() if by_id else queue.clusters.keys()
        found = (queue.clusters.get(number) for number in sorted(ids))
        return [
            cluster
            for cluster in found
            if cluster
            and self.only_owner in (None, cluster.record.owner)
            and (cluster.id in self.procs or self.names_whole(cluster.id, cluster.record.owner))
        ]

    def named_in(self, queue: Queue) -> Iterator[Job]:
        """In order, and safe to pause in. The constraint is left to the caller, who slices."""
        for cluster in self.clusters_in(queue):
            if self.names_whole(cluster.id, cluster.record.owner):
                yield from jobs_of(cluster)
            else:
                named = (cluster.jobs.get(proc) for proc in sorted(self.procs[cluster.id]))
                yield from filter(None, named)
