"""Each clause's verdict on each slot, taken as empty: evaluated once, and shared among classes."""

from collections import defaultdict
from typing import Final
from weakref import WeakSet, WeakValueDictionary

from kuntur.classad.ad import Ad
from kuntur.classad.compiled import compile_expr
from kuntur.classad.syntax import Expr
from kuntur.classad.values import truth
from kuntur.core.ledger import Ledger
from kuntur.core.matching.reach import Reach, Vocabulary, values_in
from kuntur.core.matching.survey import Survey
from kuntur.core.slots import Bits, Slot, Slots

MOST_SLOTS_ONE_BY_ONE: Final = 100
# What moves by itself, even if it has not moved yet.
_LOAD: Final = (
    *("loadavg", "totalloadavg", "condorloadavg", "totalcondorloadavg", "cpubusytime"),
    *("keyboardidle", "consoleidle", "clockmin", "clockday", "state", "activity"),
    *("enteredcurrentstate", "enteredcurrentactivity"),
)


class Verdict:
    """Filled in as it is asked: a slot that an earlier clause rules out is never evaluated."""

    def __init__(self, clause: Expr, in_job: bool, job: Ad, reach: Reach) -> None:
        self.clause = clause
        self.in_job = in_job  # of Requirements, and not of START
        self.reach = reach
        self.known: Bits = 0
        self.passed: Bits = 0
        self.job = job
        self._test = compile_expr(clause)

    def holds(self, slot_ad: Ad, now: float) -> bool:
        if self.in_job:
            return truth(self._test(self.job, slot_ad, now))
        return truth(self._test(slot_ad, self.job, now))


class Verdicts:
    def __init__(self, ledger: Ledger, slots: Slots, vocabulary: Vocabulary) -> None:
        self._ledger = ledger
        self._slots = slots
        self._vocabulary = vocabulary
        self._cache: WeakValueDictionary[object, Verdict] = WeakValueDictionary()
        self._moving = set(_LOAD)
        self.generation = 0  # goes up whenever a verdict may have changed
        self._survey = Survey(slots, vocabulary)
        self._evaluations = 0
        self._asked: Bits = 0  # the slots that any verdict knows
        self._reading: defaultdict[str, WeakSet[Verdict]] = defaultdict(WeakSet)  # by attribute
        self._opaque: WeakSet[Verdict] = WeakSet()
        self._timed: WeakSet[Verdict] = WeakSet()
        self.reads_time = False

    @property
    def evaluations(self) -> int:
        return self._evaluations + self._survey.evaluations

    def get(self, clause: Expr, in_job: bool, job: Ad) -> Verdict:
        reach = self._vocabulary.of(job, clause, in_job=in_job)
        values = values_in(job, job.own if reach.opaque else reach.job)
        key = (in_job, clause, values, self._vocabulary.version)
        if (verdict := self._cache.get(key)) is None:
            verdict = self._cache[key] = Verdict(clause, in_job, job, reach)
            self._index(verdict)
        return verdict

    def _index(self, verdict: Verdict) -> None:
        """By what it reads, so that a change costs nothing for the verdicts that it spares."""
        reach = verdict.reach
        for name in reach.slot:
            self._reading[name].add(verdict)
        if reach.opaque:
            self._opaque.add(verdict)
        if reach.volatile or reach.opaque:
            self._timed.add(verdict)
            self.reads_time = True

    def passing(self, verdict: Verdict, among: Bits) -> Bits:
        if unknown := among & ~verdict.known:
            verdict.passed |= self._evaluate(verdict, unknown)
            verdict.known |= unknown
            self._asked |= unknown
        return verdict.passed & among

    def _evaluate(self, verdict: Verdict, among: Bits) -> Bits:
        now, passed = self._ledger.now, 0
        if (count := among.bit_count()) > MOST_SLOTS_ONE_BY_ONE:
            return self._survey.passing(verdict.clause, verdict.in_job, verdict.job, among, now)
        self._evaluations += count
        for slot in self._slots.each(among):
            if verdict.holds(slot.ad, now):
                passed |= slot.bit
        return passed

    def reads_free_resources(self, verdict: Verdict) -> bool:
        return verdict.reach.opaque or not verdict.reach.slot.isdisjoint(self._slots.resources)

    def holds_now(self, verdict: Verdict, slot: Slot) -> bool:
        self._evaluations += 1
        holds = verdict.holds(slot.live, self._ledger.now)
        slot.failed_a_clause |= not holds
        return holds

    def is_steady(self, verdict: Verdict) -> bool:
        """It reads neither the time nor anything that a machine has been seen to change."""
        reach = verdict.reach
        return not reach.volatile and not reach.opaque and reach.slot.isdisjoint(self._moving)

    def forget(self, replaced: Bits) -> None:
        self._survey.forget()
        if replaced & self._asked:
            kept = self._asked = self._asked & ~replaced
            for verdict in self._cache.values():
                verdict.known &= kept
                verdict.passed &= kept
        self.generation += 1

    def revise(self, changed: dict[str, Bits]) -> None:
        """Evaluate again where a slot changed something that the clause reads."""
        self._moving.update(changed)
        self._survey.forget(changed)
        stale: defaultdict[Verdict, Bits] = defaultdict(int)
        for name, bits in changed.items():
            for verdict in (*self._reading.get(name, ()), *self._opaque):
                stale[verdict] |= bits
        for verdict, bits in stale.items():
            self._again(verdict, bits)

    def revise_for_time(self) -> None:
        timed = list(self._timed)
        self.reads_time = bool(timed)
        for verdict in timed:
            self._again(verdict, self._slots.all)

    def _again(self, verdict: Verdict, stale: Bits) -> None:
        if stale := stale & verdict.known:
            passed = verdict.passed & ~stale | self._evaluate(verdict, stale)
            if passed != verdict.passed:
                verdict.passed = passed
                self.generation += 1
