"""Which of the slots that fit a job is the best."""

from kuntur.classad.compiled import compile_expr, value_of
from kuntur.classad.syntax import Expr
from kuntur.classad.values import Val
from kuntur.config.settings import Config
from kuntur.core.ledger import Ledger
from kuntur.core.matching.classes import JobClass
from kuntur.core.matching.reach import Vocabulary
from kuntur.core.slots import Bits, Slot, Slots

Score = tuple[float, ...]
"""The lowest wins."""


class Ranking:
    def __init__(self, ledger: Ledger, slots: Slots, vocabulary: Vocabulary) -> None:
        self._ledger = ledger
        self._slots = slots
        self._vocabulary = vocabulary
        self._before: Expr | None = None
        self._after: Expr | None = None
        self.choosy: Bits = 0  # the slots whose RANK may prefer one job to another
        self._ranked: Bits = 0  # and those whose RANK is a constant other than 0

    def configure(self, config: Config) -> None:
        self._before = self._rule(config, "NEGOTIATOR_PRE_JOB_RANK")
        self._after = self._rule(config, "NEGOTIATOR_POST_JOB_RANK")

    def _rule(self, config: Config, knob: str) -> Expr | None:
        if (rule := config.expression(knob)) is not None:
            self._vocabulary.learn(knob.lower(), rule, root=True)
        return rule

    def revise(self, touched: Bits) -> None:
        self.choosy &= ~touched
        self._ranked &= ~touched
        for slot in self._slots.each(touched):
            if isinstance(rank := slot.ad.find("rank"), Expr):
                self.choosy |= slot.bit
            elif rank is not None and as_rank(rank):
                self._ranked |= slot.bit

    def is_indifferent(self, job_class: JobClass) -> bool:
        """No rule prefers one slot to another, as is usual, so that none need be evaluated."""
        ruled = self.choosy or self._ranked or self._before is not None or self._after is not None
        return not ruled and not isinstance(job_class.ad.find("rank"), Expr)

    def score(self, job_class: JobClass, slot: Slot) -> Score:
        """Ties go to the fullest slot, which keeps others whole for wide jobs."""
        job, live, now = job_class.ad, slot.live, self._ledger.now
        before = after = 0.0
        if self._before is not None:
            before = as_rank(compile_expr(self._before)(live, job, now))
        elif self.choosy or self._ranked:
            before = as_rank(value_of(live, "Rank", job, now))
        if self._after is not None:
            after = as_rank(compile_expr(self._after)(live, job, now))
        return -before, -as_rank(value_of(job, "Rank", live, now)), -after, slot.free["Cpus"]


def as_rank(value: Val) -> float:
    return float(value) if isinstance(value, (int, float)) and value == value else 0.0
