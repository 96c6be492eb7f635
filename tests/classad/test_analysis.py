import pytest

from kuntur.classad.analysis import alternatives, clauses, references
from kuntur.classad.parser import parse


def test_clauses_and_alternatives_look_through_parentheses():
    expr = parse("((a) && (b || (c || d))) && (e && !(f && g))")
    assert [str(clause) for clause in clauses(expr)] == ["a", "b || (c || d)", "e", "!(f && g)"]
    assert [str(side) for side in alternatives(clauses(expr)[1])] == ["b", "c", "d"]


def test_references_are_sorted_by_side_and_keep_their_spelling():
    found = references(parse("TARGET.Memory >= my.RequestMemory && size(Tags) > 0"))
    assert (found.my, found.target, found.unscoped) == ({"requestmemory"}, {"memory"}, {"tags"})
    assert found.spelling["requestmemory"] == "RequestMemory"
    assert not found.volatile
    assert not found.opaque


@pytest.mark.parametrize(
    "text", ["time()", "random(3)", "MY.CurrentTime", "formatTime()", "dayTime()"]
)
def test_what_reads_the_clock_is_volatile(text):
    assert references(parse(f"1 + {text}")).volatile


@pytest.mark.parametrize("text", ["eval(x)", "MY[x]", "other.x", "size(TARGET)"])
def test_what_computes_a_name_is_opaque(text):
    assert references(parse(text)).opaque
