"""The fast evaluator, which has two tiers.

An expression is first run as closures, which are cheap to make. One that is evaluated often gets
a function written for it, which costs as much to make as a few hundred evaluations.

Setting up an evaluation costs as much as a whole `Requirements` of plain comparisons. So such a
function is called without one, until the first time that it turns out to need one.
"""

from __future__ import annotations

from collections.abc import Callable
from types import MethodType
from typing import TYPE_CHECKING, Final, NoReturn, TypeAlias

from kuntur.classad.ad import EMPTY, Ad, key_of_usual
from kuntur.classad.closures import PLAIN, closure
from kuntur.classad.evaluation import Evaluation
from kuntur.classad.limits import MAX_DEPTH, MAX_STEPS, LimitError
from kuntur.classad.syntax import Expr
from kuntur.classad.values import ERROR, UNDEFINED

if TYPE_CHECKING:
    from kuntur.classad.closures import Code
    from kuntur.classad.values import Val

Compiled: TypeAlias = Callable[[Ad, Ad, float], "Val"]
"""Called with MY, TARGET and the time."""

OFTEN: Final = 256
"""The evaluations after which an expression gets a function of its own."""


class _Run(Evaluation):
    _has_generated = False

    def value(self, expr: Expr, my: Ad, target: Ad) -> Val:
        return (expr.hot or self.warm(expr))(my, target, self)

    def warm(self, expr: Expr) -> Code:
        """Count one use of an expression, and give the code for it."""
        expr.uses += 1
        # Steps do not pay for generating, so no evaluation may do it for all that it reads.
        if expr.uses < OFTEN or self._has_generated:
            return expr.closure or closure(expr)
        from kuntur.classad.generated import generate

        self._has_generated = True
        expr.hot = generate(expr)
        if expr.size <= MAX_STEPS and expr.depth <= MAX_DEPTH:
            expr.alone = expr.hot
        return expr.hot


class _RunNeededError(Exception):
    pass


class _NoRun:
    __slots__ = ()

    def __getattr__(self, name: str) -> NoReturn:
        raise _RunNeededError

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise _RunNeededError


_NO_RUN: Final = _NoRun()


def evaluate(expr: Expr, my: Ad, target: Ad, now: float) -> Val:
    """It never raises: what goes wrong is the value `error`."""
    if alone := expr.alone:
        try:
            return alone(my, target, _NO_RUN)
        except (_RunNeededError, RecursionError):
            expr.alone = None
    run = _Run()
    run.now = now
    try:
        return (expr.hot or run.warm(expr))(my, target, run)
    except (LimitError, RecursionError):
        return ERROR


def compile_expr(expr: Expr) -> Compiled:
    """`evaluate`, for this expression."""
    return MethodType(evaluate, expr)


def value_of(my: Ad, name: str, target: Ad = EMPTY, now: float = 0.0) -> Val:
    """The value of an attribute, which is undefined if the ad has none."""
    key = key_of_usual.get(name) or name.lower()
    stored = my.own.get(key) or my.find(key)
    if type(stored) in PLAIN:
        return stored  # type: ignore[return-value]
    if stored is None:
        return UNDEFINED
    if isinstance(stored, Expr) and (alone := stored.alone):
        try:
            return alone(my, target, _NO_RUN)
        except (_RunNeededError, RecursionError):
            stored.alone = None
    run = _Run()
    run.now = now
    try:
        if type(my) is not Ad or not isinstance(stored, Expr):
            return run.attribute(my, key, stored, target)
        # What `attribute` comes to when nothing has been spent or begun yet.
        if stored.size > MAX_STEPS or stored.depth > MAX_DEPTH:
            return ERROR
        run.steps, run.depth = stored.size, stored.depth
        run.first_ad, run.first_key = my, key
        return (stored.hot or run.warm(stored))(my, target, run)
    except (LimitError, RecursionError):
        return ERROR
