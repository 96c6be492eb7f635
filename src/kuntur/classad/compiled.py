"""The fast evaluator: each node becomes a closure, once.

A closure answers by itself in the common case (an attribute that is a literal, two integers) and
otherwise asks what the reference evaluator would. Closures are shared between equal subtrees, so
an expression that differs from another in one literal costs only the path to that literal.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import lru_cache
from typing import TYPE_CHECKING, Any, Final, TypeAlias

from kuntur.classad.ad import EMPTY, Ad
from kuntur.classad.comparisons import Code, comparison
from kuntur.classad.evaluation import BUILT_IN_NAMES, Evaluation, WrittenList
from kuntur.classad.functions.table import find_function
from kuntur.classad.limits import MAX_DEPTH, MAX_STEPS, LimitError
from kuntur.classad.operators import ORDERINGS, logical, unary
from kuntur.classad.syntax import (
    AdExpr,
    Binary,
    Call,
    Conditional,
    Elvis,
    Expr,
    ListExpr,
    Literal,
    Ref,
    RootRef,
    Select,
    Subscript,
    Unary,
    bare,
)
from kuntur.classad.values import ERROR, MAX_INT, MIN_INT, UNDEFINED

if TYPE_CHECKING:
    from kuntur.classad.values import Val

Compiled: TypeAlias = Callable[[Ad, Ad, float], "Val"]
"""Called with MY, TARGET and the time."""


_PLAIN: Final = frozenset({bool, int, float, str})
_ON_INTEGERS: Final[dict[str, Callable[[int, int], Any]]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
}
_MAX_SHARED_SIZE: Final = 64
_MAX_NESTED_LINKS: Final = 2


class _Run(Evaluation):
    def value(self, expr: Expr, my: Ad, target: Ad) -> Val:
        return (expr.code or _code(expr))(my, target, self)

    def first_attribute(self, ad: Ad, key: str, expr: Expr, target: Ad) -> Val:
        """As `attribute` of an outermost ad, when nothing has been spent or begun yet."""
        self.steps, self.depth, self._unfinished = expr.size, expr.depth, {(id(ad), key)}
        if expr.size > MAX_STEPS or expr.depth > MAX_DEPTH:
            raise LimitError
        return (expr.code or _code(expr))(ad, target, self)


def compile_expr(expr: Expr) -> Compiled:
    """A function that evaluates `expr`. It never raises: what goes wrong is the value `error`."""
    try:
        code = expr.code or _code(expr)
    except RecursionError:
        return lambda my, target, now: ERROR

    def evaluate(my: Ad, target: Ad, now: float) -> Val:
        run = _Run()
        run.now = now
        try:
            return code(my, target, run)
        except (LimitError, RecursionError):
            return ERROR

    return evaluate


def value_of(my: Ad, name: str, target: Ad = EMPTY, now: float = 0.0) -> Val:
    """The value of an attribute, which is undefined if the ad has none."""
    key = name.lower()
    stored: Any = my.find(key)
    if type(stored) in _PLAIN:
        return stored  # type: ignore[no-any-return]
    if stored is None:
        return UNDEFINED
    run = _Run()
    run.now = now
    try:
        if type(my) is Ad and isinstance(stored, Expr):
            return run.first_attribute(my, key, stored, target)
        return run.attribute(my, key, stored, target)
    except (LimitError, RecursionError):
        return ERROR


def _code(expr: Expr) -> Code:
    if expr.code is None:
        expr.code = _build_shared(expr) if expr.size <= _MAX_SHARED_SIZE else _build(expr)
    return expr.code


def _build(expr: Expr) -> Code:
    match bare(expr):
        case Literal(value):
            return lambda my, target, run: value
        case Ref() as ref:
            return _reference(ref.side, ref.key)
        case Binary() as binary:
            return _binary(binary)
        case Unary(op, operand):
            inner = _code(operand)
            return lambda my, target, run: unary(op, inner(my, target, run))
        case Conditional(condition, then, otherwise):
            return _conditional(_code(condition), _code(then), _code(otherwise))
        case Elvis(preferred, fallback):
            return _elvis(_code(preferred), _code(fallback))
        case Call() as call:
            return _call(call)
        case Select(base, name):
            whole, key = _code(base), name.lower()
            return lambda my, target, run: run.select(whole(my, target, run), key, my, target)
        case Subscript(base, index):
            whole, part = _code(base), _code(index)
            return lambda my, target, run: run.subscript(
                whole(my, target, run), part(my, target, run), my, target
            )
        case RootRef(name):
            return lambda my, target, run: run.root_reference(name.lower(), my, target)
        case ListExpr() as written:
            return _list(written)
        case AdExpr() as record:
            return lambda my, target, run: run.nested(record, my)
    raise TypeError(f"not a ClassAd expression: {type(expr)}")


_build_shared = lru_cache(maxsize=4096)(_build)


def _reference(side: str, key: str) -> Code:
    def in_target(my: Ad, target: Ad, run: Evaluation) -> Val:
        stored: Any = target.own.get(key)
        if stored is None and target.parent is not None:
            stored = target.parent.find(key)
        return stored if type(stored) in _PLAIN else run.reference(side, key, my, target)

    def in_my(my: Ad, target: Ad, run: Evaluation) -> Val:
        stored: Any = my.own.get(key)
        if stored is None and my.parent is not None:
            stored = my.parent.find(key)
        if stored is None and falls_through and type(my) is Ad:
            stored = target.find(key)
        return stored if type(stored) in _PLAIN else run.reference(side, key, my, target)

    falls_through = not side and key not in BUILT_IN_NAMES
    return in_target if side == "target" else in_my


def _operands(expr: Binary) -> list[Expr] | None:
    """Of the run of one operator that ends a chain, unless too much of the chain comes before."""
    _, links = expr.chain()
    start = len(links) - 1
    while start and links[start - 1].op == expr.op:
        start -= 1
    if start > _MAX_NESTED_LINKS:
        return None
    return [links[start].left, *(link.right for link in links[start:])]


def _binary(expr: Binary) -> Code:
    if expr.op in ("&&", "||") and (operands := _operands(expr)):
        # A submit puts the user's own clauses in brackets, ahead of those that it adds.
        if type(head := bare(operands[0])) is Binary and head.op == expr.op:
            operands[:1] = _operands(head) or operands[:1]
        return _connective(expr.op == "||", tuple(map(_code, operands)))
    first, links = expr.chain()
    if len(links) > _MAX_NESTED_LINKS:
        return _long_chain(_code(first), [(link.op, _code(link.right)) for link in links])
    op, left, right = expr.op, _code(expr.left), _code(expr.right)
    if op in ORDERINGS:
        return comparison(expr, left, right)
    if op in _ON_INTEGERS:
        return _arithmetic(op, left, right)
    return lambda my, target, run: run.binary(op, left(my, target, run), right(my, target, run))


def _connective(decisive: bool, operands: tuple[Code, ...]) -> Code:
    neutral = not decisive

    def code(my: Ad, target: Ad, run: Evaluation) -> Val:
        result: Val = neutral
        for operand in operands:
            value = operand(my, target, run)
            if value is neutral:
                continue
            if value is decisive or (value := logical(value)) is decisive or value is ERROR:
                return value
            if value is UNDEFINED:
                result = UNDEFINED
        return result

    return code


def _long_chain(first: Code, links: list[tuple[str, Code]]) -> Code:
    def code(my: Ad, target: Ad, run: Evaluation) -> Val:
        value = first(my, target, run)
        for op, operand in links:
            if op == "&&" or op == "||":
                value = logical(value)
                if value is ERROR or value is (op == "||"):
                    continue
            value = run.binary(op, value, operand(my, target, run))
        return value

    return code


def _arithmetic(op: str, left: Code, right: Code) -> Code:
    combine = _ON_INTEGERS[op]

    def code(my: Ad, target: Ad, run: Evaluation) -> Val:
        a, b = left(my, target, run), right(my, target, run)
        if type(a) is int and type(b) is int:
            result: int = combine(a, b)
            if MIN_INT <= result <= MAX_INT:
                return result
        return run.binary(op, a, b)

    return code


def _conditional(condition: Code, then: Code, otherwise: Code) -> Code:
    def code(my: Ad, target: Ad, run: Evaluation) -> Val:
        holds = condition(my, target, run)
        if type(holds) is not bool:
            holds = logical(holds)
        if holds is True:
            return then(my, target, run)
        return otherwise(my, target, run) if holds is False else holds

    return code


def _elvis(preferred: Code, fallback: Code) -> Code:
    def code(my: Ad, target: Ad, run: Evaluation) -> Val:
        value = preferred(my, target, run)
        return fallback(my, target, run) if value is UNDEFINED else value

    return code


def _call(call: Call) -> Code:
    function = find_function(call.key, len(call.args))
    if function is None:
        return lambda my, target, run: ERROR
    if call.key == "ifthenelse":
        return _conditional(*map(_code, call.args))
    if function.lazy:
        return lambda my, target, run: function.body(run, my, target, *call.args)
    args = tuple(map(_code, call.args))
    if len(args) == 2:  # As in regexp(), which the matcher may try on every machine's name.
        a, b = args
        return lambda my, target, run: function.apply(run, [a(my, target, run), b(my, target, run)])
    return lambda my, target, run: function.apply(run, [arg(my, target, run) for arg in args])


def _list(written: ListExpr) -> Code:
    values = [item.value for item in written.items if type(item) is Literal]
    if len(values) < len(written.items):
        return lambda my, target, run: run.written_list(written, my, target)
    constant = WrittenList(values)
    constant.written = written
    return lambda my, target, run: constant
