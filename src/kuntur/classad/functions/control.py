"""Type tests, and the functions that decide for themselves what to evaluate."""

from kuntur.classad.ad import Ad
from kuntur.classad.evaluation import BUILT_IN_NAMES, Evaluation, Nested, target_for, weight
from kuntur.classad.functions.convert import as_text
from kuntur.classad.functions.patterns import Pattern
from kuntur.classad.functions.table import builtin
from kuntur.classad.operators import logical
from kuntur.classad.parser import ParseError, parse
from kuntur.classad.syntax import Expr, Ref, RootRef, Select
from kuntur.classad.unparse import NEW_STYLE
from kuntur.classad.values import ERROR, UNDEFINED, AbsTime, RelTime, Special, Val, truth


def _type_test(name: str, kind: type) -> None:
    builtin(name)(lambda value: isinstance(value, kind))


_type_test("isString", str)
_type_test("isReal", float)
_type_test("isBoolean", bool)
_type_test("isList", tuple)
_type_test("isClassAd", Ad)
_type_test("isAbsTime", AbsTime)
_type_test("isRelTime", RelTime)
builtin("isInteger")(lambda value: type(value) is int)
builtin("isUndefined")(lambda value: value is UNDEFINED)
builtin("isError")(lambda value: value is ERROR)
builtin("debug")(lambda value: value)


@builtin("ifThenElse", takes="trees")
def if_then_else(
    run: Evaluation, my: Ad, target: Ad, condition: Expr, then: Expr, otherwise: Expr
) -> Val:
    holds = logical(run.value(condition, my, target))
    return run.value(then if holds else otherwise, my, target) if isinstance(holds, bool) else holds


@builtin("eval", takes="trees")
def eval_text(run: Evaluation, my: Ad, target: Ad, source: Expr) -> Val:
    value = run.value(source, my, target)
    run.charge(weight(value))
    text = as_text(value)
    if isinstance(text, Special):
        return ERROR
    # Parsing and compiling cost far more than reading.
    run.charge(2 * len(text))
    try:
        expr = parse(text)
    except ParseError:
        return ERROR
    return run.enter(expr, my, target)


def _definition(name: Expr, run: Evaluation, my: Ad, target: Ad) -> Val | Expr | None:
    """What is stored under the attribute that `name` refers to."""
    match name:
        case Ref():
            scope = target if name.side == "target" else my
        case Select() if isinstance(base := run.value(name.base, my, target), Ad):
            scope = base
        case _:
            return None
    while (stored := scope.get(name.name)) is None and type(scope) is Nested:
        scope = scope.outer
    if stored is not None:
        run.charge(weight(stored))
    return stored


@builtin("unparse", takes="trees")
def unparse_attribute(run: Evaluation, my: Ad, target: Ad, name: Expr) -> Val:
    if not isinstance(name, Ref | Select | RootRef):
        return ERROR
    stored = _definition(name, run, my, target)
    return "" if stored is None else NEW_STYLE.text(stored)


@builtin("unresolved", takes="trees")
def unresolved(run: Evaluation, my: Ad, target: Ad, name: Expr, pattern: Expr | None = None) -> Val:
    """The names that an attribute reads from the other ad; or whether one matches a pattern."""
    if not isinstance(name, Ref | Select | RootRef):
        return UNDEFINED
    if (stored := _definition(name, run, my, target)) is None:
        return UNDEFINED
    names: dict[str, str] = {}
    followed: set[str] = set()
    pending = [stored]
    while pending:
        if not isinstance(expr := pending.pop(), Expr):
            continue
        run.charge(expr.size)
        for ref in expr.walk():
            if type(ref) is not Ref or ref.key in BUILT_IN_NAMES:
                continue
            if ref.side == "target" or (own := my.find(ref.key)) is None:
                if ref.side != "my":
                    names.setdefault(ref.key, ref.name)
            elif ref.key not in followed:
                followed.add(ref.key)
                pending.append(own)
    if pattern is None:
        return ",".join(names[key] for key in sorted(names))
    source = run.value(pattern, my, target)
    if type(source) is not str or (matcher := Pattern.compile(run, source, "i")) is None:
        return ERROR
    return any(map(matcher.found_in, names.values()))


def _in_each_context(run: Evaluation, my: Ad, target: Ad, expr: Expr, contexts: Expr) -> Val:
    # A bare name stands for the expression that it holds, so that a job can name its constraint.
    if type(expr) is Ref and isinstance(stored := _definition(expr, run, my, target), Expr):
        expr = stored
    ads = run.value(contexts, my, target)
    if not isinstance(ads, tuple):
        return UNDEFINED if ads is UNDEFINED else ERROR
    return run.list(
        run.enter(expr, ad, target_for(ad, my, target))
        if isinstance(ad, Ad)
        else UNDEFINED
        if ad is UNDEFINED
        else ERROR
        for ad in ads
    )


builtin("evalInEachContext", takes="trees")(_in_each_context)


@builtin("countMatches", takes="trees")
def count_matches(run: Evaluation, my: Ad, target: Ad, expr: Expr, contexts: Expr) -> Val:
    results = _in_each_context(run, my, target, expr, contexts)
    if isinstance(results, tuple):
        return sum(map(truth, results))
    return 0 if results is UNDEFINED else ERROR
