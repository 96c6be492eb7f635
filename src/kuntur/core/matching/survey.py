"""A clause on thousands of slots at once, in far fewer evaluations than there are slots."""

from collections.abc import Iterable
from typing import Final

from kuntur.classad.ad import EMPTY, Ad
from kuntur.classad.analysis import alternatives, clauses
from kuntur.classad.compiled import compile_expr
from kuntur.classad.syntax import Binary, Elvis, Expr, Ref, bare
from kuntur.classad.values import Val
from kuntur.core.matching.columns import FEW, Column, Outcomes, Test, outcomes
from kuntur.core.matching.reach import Vocabulary, values_in
from kuntur.core.slots import Bits, Slot, Slots

_ORDERINGS: Final = frozenset({"<", "<=", ">", ">="})
_EQUALITIES: Final = frozenset({"==", "!=", "=?=", "=!="})


class Survey:
    def __init__(self, slots: Slots, vocabulary: Vocabulary) -> None:
        self._slots = slots
        self._vocabulary = vocabulary
        self._columns: dict[frozenset[str], Column] = {}
        self._tests: dict[object, tuple[Bits, Outcomes]] = {}
        self._now = 0.0
        self.evaluations = 0

    def forget(self, names: Iterable[str] | None = None) -> None:
        """These attributes have changed on some slot; with None, the slots themselves have."""
        self._tests.clear()
        self._columns = {
            read: column
            for read, column in self._columns.items()
            if names is not None and read.isdisjoint(names)
        }

    def passing(self, clause: Expr, in_job: bool, job: Ad, among: Bits, now: float) -> Bits:
        if now != self._now:
            self._now = now
            self._tests.clear()
        return self._outcomes(clause, in_job, job, among).true

    def _outcomes(self, expr: Expr, in_job: bool, job: Ad, among: Bits) -> Outcomes:
        expr = bare(expr)
        if type(expr) is not Binary or expr.op not in ("&&", "||"):
            found = self._test(expr, in_job, job, among)
            return Outcomes(found.true & among, found.false & among, found.undefined & among)
        # From the left, an operand settles it by an error or by the value that is decisive.
        is_or = expr.op == "||"
        decided = undefined = 0
        for operand in alternatives(expr) if is_or else clauses(expr):
            if among:
                found = self._outcomes(operand, in_job, job, among)
                decided |= found.true if is_or else found.false
                among = found.undefined | (found.false if is_or else found.true)
                undefined |= found.undefined
        undefined &= among
        rest = among & ~undefined
        return Outcomes(decided, rest, undefined) if is_or else Outcomes(rest, decided, undefined)

    def _test(self, expr: Expr, in_job: bool, job: Ad, among: Bits) -> Outcomes:
        reach = self._vocabulary.of(job, expr, in_job=in_job)
        key = (expr, in_job, values_in(job, job.own if reach.opaque else reach.job))
        known, found = self._tests.get(key, (0, Outcomes()))
        if not (unknown := among & ~known):
            return found
        code, now = compile_expr(expr), self._now

        def test(slot: Slot) -> Val:
            self.evaluations += 1
            return code(job, slot.ad, now) if in_job else code(slot.ad, job, now)

        read = reach.slot & self._vocabulary.slot_names
        whole = None
        if not reach.opaque:
            column = self._column(read)
            if len(read) == 1 and len(column) > FEW:
                whole = self._compare(expr, in_job, job, column, test)
            if whole is None and len(column) <= 2 * unknown.bit_count():
                whole = column.by_groups(test)
        if whole is None:
            found |= outcomes(((slot, slot.bit) for slot in self._slots.each(unknown)), test)
            self._tests[key] = known | unknown, found
            return found
        self._tests[key] = self._slots.all, whole
        return whole

    def _column(self, names: frozenset[str]) -> Column:
        if (column := self._columns.get(names)) is None:
            column = self._columns[names] = Column(self._slots.in_order(), sorted(names))
        return column

    def _compare(
        self, expr: Expr, in_job: bool, job: Ad, column: Column, test: Test
    ) -> Outcomes | None:
        """If it compares the one attribute that it reads with something that no slot affects."""
        if type(expr) is not Binary or expr.op not in _ORDERINGS | _EQUALITIES:
            return None
        for mine, other in ((expr.left, expr.right), (expr.right, expr.left)):
            beside = self._vocabulary.of(job, other, in_job=in_job).slot
            of_slots = self._vocabulary.slot_names
            if _attribute(mine, in_job, job) in of_slots and beside.isdisjoint(of_slots):
                if expr.op in _ORDERINGS:
                    return column.by_bisection(test)
                ads = (job, EMPTY) if in_job else (EMPTY, job)
                if type(name := compile_expr(other)(*ads, self._now)) is str:
                    return column.by_name(name, test)
        return None


def _attribute(expr: Expr, in_job: bool, job: Ad) -> str | None:
    """The slot's attribute that the expression stands for wherever the slot has it."""
    expr = bare(expr)
    if type(expr) is Elvis:
        expr = bare(expr.preferred)
    if type(expr) is not Ref:
        return None
    if in_job:
        of_slot = expr.side == "target" or (not expr.side and job.find(expr.key) is None)
    else:
        of_slot = expr.side != "target"
    return expr.key if of_slot else None
