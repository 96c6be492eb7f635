"""One Python function for a condition that is evaluated often.

Most conditions are a run of `&&` or `||` over comparisons of attributes and literals. The function
does those in line while the attributes hold plain values of the expected type, and for all else
calls the clause's closure. So, with `find` for the target's parents left out, the clause
`TARGET.Memory >= 1024` becomes

    (a >= _2) if type(a := target_own.get(_1)) is int else _0(my, target, run)

No text of the expression enters the source: names and literals are the globals `_0`, `_1`, ...
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Final

from kuntur.classad.ad import Ad
from kuntur.classad.closures import PLAIN, closure, connected
from kuntur.classad.evaluation import BUILT_IN_NAMES
from kuntur.classad.limits import CHARACTERS_PER_STEP
from kuntur.classad.operators import BINARY, ORDERINGS
from kuntur.classad.syntax import Binary, Expr, Literal, Ref, bare
from kuntur.classad.values import ERROR

if TYPE_CHECKING:
    from kuntur.classad.closures import Code
    from kuntur.classad.values import Val

# These hold one expression's compilation to milliseconds, and to a shallow stack.
_MAX_SIZE: Final = 400
_MAX_DEPTH: Final = 24

_IN_PYTHON: Final = {**{op: op for op in ORDERINGS}, "=?=": "==", "=!=": "!="}
# Two strings of this length are compared for no steps.
_SHORT: Final = CHARACTERS_PER_STEP // 2

_FUNCTION: Final = """
def code(my, target, run):
    my_own, target_own = my.own, target.own
    {body}"""
_CLAUSE: Final = """
    if {unless_sure}(value := {value}) is not {neutral}:
        if value is {decisive}:
            return value
        result = {combine}(result, value)
        if result is {decisive} or result is ERROR:
            return result"""


def generate(expr: Expr) -> Code:
    """The fastest code for an expression, which is its closure if there is nothing to gain."""
    node, writer = bare(expr), _Writer()
    if expr.size > _MAX_SIZE or expr.depth > _MAX_DEPTH or type(node) is not Binary:
        return closure(expr)
    if operands := connected(node):
        return writer.function(writer.connective(node.op, operands))
    return writer.function(f"return {writer.value(node)}") if _kinds(node) else closure(expr)


def _kinds(comparison: Binary) -> tuple[type, ...]:
    """The types to expect of its operands. There are none if it is not done in line."""
    match bare(comparison.left), bare(comparison.right):
        case _ if comparison.op not in _IN_PYTHON:
            return ()
        case Ref(), Ref():
            return (str, int) if _IN_PYTHON[comparison.op] in ("==", "!=") else (int,)
        case (Ref(), Literal(value)) | (Literal(value), Ref()):
            if type(value) is str:
                return (str,) if len(value) < _SHORT and value.isascii() else ()
            return (type(value),) if type(value) in PLAIN else ()
    return ()


def _unscoped(my: Ad, target: Ad, key: str) -> Val | Expr | None:
    stored = my.find(key)
    return target.find(key) if stored is None and type(my) is Ad else stored


class _Writer:
    """Writes the source of one function, and gathers the objects that it refers to."""

    def __init__(self) -> None:
        self._globals: dict[str, Any] = {}

    def function(self, body: str) -> Code:
        self._globals.update(ERROR=ERROR, PLAIN=PLAIN, unscoped=_unscoped)
        source = _FUNCTION.format(body=body)
        exec(compile(source, "<ClassAd expression>", "exec"), self._globals)
        code: Code = self._globals.pop("code")
        return code

    def connective(self, op: str, operands: list[Expr]) -> str:
        words = {"decisive": op == "||", "neutral": op == "&&", "combine": self._name(BINARY[op])}
        source = f"result = {words['neutral']}"
        for node in map(bare, operands):
            sure = self._surely(node, op == "&&")
            unless_sure = f"not ({sure}) and " if sure else ""
            source += _CLAUSE.format(unless_sure=unless_sure, value=self.value(node), **words)
        return f"{source}\n    return result"

    def _surely(self, node: Expr, wanted: bool) -> str:
        """The shortest test that is true only if the clause has this value; empty if it has none.

        Most clauses do not decide, and this lets the function pass them with jumps alone.
        """
        if type(node) is Ref:
            return f"({self._stored(node)}) is {wanted}"
        if type(node) is not Binary:
            return ""
        if operands := connected(node):
            return self._surely(bare(operands[0]), wanted) if wanted is (node.op == "||") else ""
        if not (kinds := _kinds(node)):
            return ""
        if wanted and node.op == "==" and str in kinds:
            return self._spelled_alike(node)
        guard, test = self._comparison(node, kinds[0])
        return f"{guard} and {'' if wanted else 'not '}{test}"

    def value(self, node: Expr) -> str:
        if type(node) is Binary and connected(node):
            return self._call(generate(node))
        general = self._call(closure(node))
        if type(node) is Ref:
            return f"a if type(a := {self._stored(node)}) in PLAIN else {general}"
        if type(node) is Binary and (kinds := _kinds(node)):
            cases = [self._comparison(node, kind) for kind in kinds]
            if node.op == "==" and str in kinds:
                cases.insert(0, (self._spelled_alike(node), "True"))
            return "".join(f"{test} if {guard} else " for guard, test in cases) + general
        return general

    def _spelled_alike(self, node: Binary) -> str:
        """Strings that are equal mostly agree in case too, and then need no folding."""
        a, b = (
            self._stored(side) if isinstance(side, Ref) else self._name(side.value)
            for side in map(bare, node.children)
            if isinstance(side, Ref | Literal)
        )
        if any(type(bare(side)) is Literal for side in node.children):
            return f"({a}) == ({b})"
        return f"type(a := {a}) is str and a == ({b}) and len(a) < {_SHORT}"

    def _comparison(self, node: Binary, kind: type) -> tuple[str, str]:
        """The guard under which it can be done in line, and the test."""
        folds = kind is str and node.op in ORDERINGS
        sides, guards = [], []
        for variable, operand in zip("ab", map(bare, node.children), strict=True):
            match operand:
                case Literal(value):
                    sides.append(self._name(str(value).lower() if folds else value))
                case Ref():
                    sides.append(f"{variable}.lower()" if folds else variable)
                    guards.append(f"type({variable} := {self._stored(operand)}) is {kind.__name__}")
                    if kind is str:
                        # Outside ASCII, lower() folds letters that the language leaves alone.
                        guards.append(f"len({variable}) < {_SHORT} and {variable}.isascii()")
        return " and ".join(guards), f"({sides[0]} {_IN_PYTHON[node.op]} {sides[1]})"

    def _stored(self, ref: Ref) -> str:
        """What the ads hold under a name, unevaluated. Only what is absent or false is a call."""
        key = self._name(ref.key)
        if not ref.side and ref.key not in BUILT_IN_NAMES:
            return f"my_own.get({key}) or unscoped(my, target, {key})"
        ad = "target" if ref.side == "target" else "my"
        return f"{ad}_own.get({key}) or {ad}.find({key})"

    def _call(self, code: Code) -> str:
        return f"{self._name(code)}(my, target, run)"

    def _name(self, constant: object) -> str:
        name = f"_{len(self._globals)}"
        self._globals[name] = constant
        return name
