"""Which slots could ever run a class: its Requirements, then their START, then its size."""

from collections.abc import Iterable
from functools import lru_cache
from typing import Final, NamedTuple

from kuntur.classad.analysis import clauses, references
from kuntur.classad.syntax import Binary, Elvis, Expr, Literal, Ref, bare
from kuntur.classad.values import truth
from kuntur.core.matching.classes import JobClass
from kuntur.core.matching.verdicts import Verdict, Verdicts
from kuntur.core.slots import Bits, Slots
from kuntur.model.jobs import Resources

# A rare resource comes first, so that the cause reads "more memory than any GPU machine has".
_LAST_RESOURCES: Final = {"cpus": 1, "memory": 2, "disk": 3}


class Size(NamedTuple):
    request: str  # RequestMemory
    resource: str  # Memory
    verdict: Verdict


class Plan:
    """A class's clauses."""

    def __init__(self, requirements: list[Verdict], sizes: list[Size], live: list[Verdict]) -> None:
        self.requirements = requirements
        self.sizes = sizes
        self.live = live  # those that read free resources, and are tried again at placement
        self.starts: dict[Expr, list[Verdict]] = {}  # by the START that they are part of
        self.needs: dict[object, Resources] = {}  # by how a slot rounds requests
        self.suitable: tuple[int, Bits] = (-1, 0)  # with the generation that it holds for


class Stages(NamedTuple):
    """The slots that are left after each step."""

    pool: Bits
    wanted: Bits
    willing: Bits
    large_enough: Bits


class Funnel:
    def __init__(self, slots: Slots, verdicts: Verdicts) -> None:
        self._slots = slots
        self._verdicts = verdicts
        self.by_start: dict[Expr, Bits] = {}

    def regroup(self, moved: Bits) -> None:
        self.by_start = {s: left for s, bits in self.by_start.items() if (left := bits & ~moved)}
        for slot in self._slots.each(moved):
            self.by_start[slot.start] = self.by_start.get(slot.start, 0) | slot.bit

    def suitable(self, job_class: JobClass) -> Bits:
        plan, generation = self.plan(job_class), self._verdicts.generation
        if plan.suitable[0] != generation:
            plan.suitable = generation, self.stages(job_class).large_enough
        return plan.suitable[1]

    def stages(self, job_class: JobClass, *, steady: bool = False) -> Stages:
        """With `steady`, a clause that reads time or load is taken to pass."""
        plan, slots = self.plan(job_class), self._slots
        pool = slots.local.get(job_class.agent, 0) if job_class.is_local else slots.shared
        wanted = self._through(plan.requirements, pool, steady)
        willing = 0
        for start, bits in self.by_start.items():
            if bits & wanted:
                willing |= self._through(
                    self.start_clauses(job_class, start), bits & wanted, steady
                )
        sizes = (size.verdict for size in plan.sizes)
        return Stages(pool, wanted, willing, self._through(sizes, willing, steady))

    def _through(self, verdicts: Iterable[Verdict], bits: Bits, steady: bool) -> Bits:
        for verdict in verdicts:
            if bits and (not steady or self._verdicts.is_steady(verdict)):
                bits = self._verdicts.passing(verdict, bits)
        return bits

    def start_clauses(self, job_class: JobClass, start: Expr) -> list[Verdict]:
        starts = self.plan(job_class).starts
        if (found := starts.get(start)) is None:
            found = starts[start] = [
                self._verdicts.get(clause, False, job_class.ad) for clause in _telling(start)
            ]
        return found

    def plan(self, job_class: JobClass) -> Plan:
        if job_class.plan is None:
            job_class.plan = self._make_plan(job_class)
        return job_class.plan

    def _make_plan(self, job_class: JobClass) -> Plan:
        ad, verdicts = job_class.ad, self._verdicts
        if job_class.is_local:
            return Plan([], [], [])
        written = ad.find("requirements")
        if not isinstance(written, Expr):
            written = Literal(written is None or truth(written))
        resources = {n: r for n, r in self._slots.resources.items() if f"request{n}" in ad.own}
        requirements = []
        for clause in _telling(written):
            if resource := _requested(clause):
                resources.setdefault(resource.lower(), resource)
            else:
                requirements.append(verdicts.get(clause, True, ad))
        sizes = [
            Size(
                ad.spelling(f"Request{resource}"), resource, verdicts.get(_fits(resource), True, ad)
            )
            for resource in sorted(resources.values(), key=_rarest_first)
        ]
        return Plan(requirements, sizes, list(filter(verdicts.reads_free_resources, requirements)))


@lru_cache(maxsize=1024)
def _telling(expr: Expr) -> tuple[Expr, ...]:
    return tuple(c for c in clauses(expr) if not (type(c) is Literal and truth(c.value)))


def _requested(clause: Expr) -> str | None:
    """The resource, if the clause is `TARGET.Memory >= RequestMemory` or one like it."""
    if type(clause) is not Binary or clause.op != ">=":
        return None
    has, asks = bare(clause.left), bare(clause.right)
    if type(has) is Ref and type(asks) is Ref and asks.key == f"request{has.key}":
        refs = references(clause)
        return has.name if has.key not in refs.my and asks.key not in refs.target else None
    return None


@lru_cache(maxsize=256)
def _fits(resource: str) -> Expr:
    """A slot that lacks the resource has none of it, which is enough for a request of none."""
    has, asks = Ref(resource, "TARGET"), Ref(f"Request{resource}", "MY")
    zero = Literal(0)
    return Binary(">=", Elvis(has, zero), Elvis(asks, zero))


def _rarest_first(resource: str) -> tuple[int, str]:
    return _LAST_RESOURCES.get(resource.lower(), 0), resource
