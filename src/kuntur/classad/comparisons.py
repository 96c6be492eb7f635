"""Compiled comparisons, which are most of what the matcher evaluates.

Nearly all of them set an attribute of the target against a literal or against one of this ad's.
Each such shape has a shortcut, which reads the ads itself and answers for plain values. For
anything else, it calls the general closure.
"""

from collections.abc import Callable
from typing import TypeAlias

from kuntur.classad.ad import Ad
from kuntur.classad.evaluation import Evaluation
from kuntur.classad.limits import CHARACTERS_PER_STEP
from kuntur.classad.operators import ORDERINGS
from kuntur.classad.syntax import Binary, Literal, Ref, bare
from kuntur.classad.values import Val

Code: TypeAlias = Callable[[Ad, Ad, Evaluation], Val]
"""A compiled node, called with MY, TARGET and the evaluation that it is part of."""


def comparison(expr: Binary, left: Code, right: Code) -> Code:
    general = _general(expr.op, left, right)
    first, second = bare(expr.left), bare(expr.right)
    if type(first) is not Ref or first.side != "target":
        return general
    if type(second) is Ref and second.side != "target":
        return _against_own_attribute(expr.op, first.key, second.key, general)
    value = second.value if type(second) is Literal else None
    if type(value) is int:
        return _against_integer(expr.op, first.key, value, general)
    if type(value) is str and value.isascii() and expr.op in ("==", "!="):
        return _against_text(expr.op, first.key, value, general)
    return general


def _general(op: str, left: Code, right: Code) -> Code:
    holds = ORDERINGS[op]

    def code(my: Ad, target: Ad, run: Evaluation) -> Val:
        a, b = left(my, target, run), right(my, target, run)
        if type(a) is int and type(b) is int:
            return holds(a, b)
        # Outside ASCII, Python's lower() folds letters that the language leaves alone.
        if (
            type(a) is str
            and type(b) is str
            and len(a) + len(b) < CHARACTERS_PER_STEP
            and a.isascii()
            and b.isascii()
        ):
            return holds(a.lower(), b.lower())
        return run.binary(op, a, b)

    return code


def _against_integer(op: str, key: str, number: int, general: Code) -> Code:
    holds = ORDERINGS[op]

    def code(my: Ad, target: Ad, run: Evaluation) -> Val:
        value = target.own.get(key)
        return holds(value, number) if type(value) is int else general(my, target, run)

    return code


def _against_text(op: str, key: str, text: str, general: Code) -> Code:
    if_equal, folded = op == "==", text.lower()

    def code(my: Ad, target: Ad, run: Evaluation) -> Val:
        value = target.own.get(key)
        if type(value) is not str:
            return general(my, target, run)
        if value == text:
            return if_equal
        return (len(value) == len(text) and value.isascii() and value.lower() == folded) is if_equal

    return code


def _against_own_attribute(op: str, key: str, own_key: str, general: Code) -> Code:
    holds = ORDERINGS[op]
    if_equal = holds(0, 0)

    def code(my: Ad, target: Ad, run: Evaluation) -> Val:
        theirs, mine = target.own.get(key), my.own.get(own_key)
        if mine is None and my.parent is not None:
            mine = my.parent.own.get(own_key)
        if type(theirs) is int and type(mine) is int:
            return holds(theirs, mine)
        if type(theirs) is str and len(theirs) < CHARACTERS_PER_STEP and theirs == mine:
            return if_equal
        return general(my, target, run)

    return code
