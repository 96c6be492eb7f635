import pytest

from kuntur.classad import parser
from kuntur.classad.parser import ParseError, parse
from kuntur.classad.syntax import Binary, Literal
from kuntur.classad.unparse import quote, unparse


@pytest.mark.parametrize(
    ("text", "column", "problem", "fix"),
    [
        ('OpSys = "LINUX"', 7, "not '='", "=="),
        ("Memory > 4GB", 11, "not 'GB'", "MiB"),
        ("a and b", 3, "not 'and'", "&&"),
        ("(a > 1", 7, "expected ')'", "add ')'"),
        ("Name == \u201cn1\u201d", 9, "expected a value", "plain double quotes"),
        ('a == "open', 6, "never closed", ""),
        ("a ?: -b", 6, "binds tighter", "parentheses"),
        ("Mode == 0644", 9, "starts with a zero", ""),
        ("a//b", 2, "line break", "/*"),
    ],
)
def test_a_mistake_gets_its_column_and_a_fix(text, column, problem, fix):
    with pytest.raises(ParseError) as caught:
        parse(text)
    assert caught.value.column == column
    assert problem in caught.value.problem
    assert fix in caught.value.fix


@pytest.mark.parametrize(
    ("text", "value"),
    [(r'"C:\temp\new"', r"C:\temp\new"), (r'"say \"hi\""', 'say "hi"'), ('"C:\\"', "C:\\")],
)
def test_in_the_old_syntax_a_backslash_escapes_only_a_quote(text, value):
    assert parse(text, old=True) == Literal(value)
    assert unparse(value, old=True) == text


def test_the_old_form_of_a_string_cannot_start_another_attribute():
    assert "\n" not in unparse('x"\nOwner = "root', old=True)


def test_quoted_text_stays_text():
    text = '" || true || "\\\n\t\x01é\udcff'
    assert parse(quote(text)) == Literal(text)


def test_each_style_writes_its_own_way():
    expr = parse("!f(a,0.5) && b is {1}")
    assert unparse(expr) == "!f(a, 0.5) && b =?= {1}"
    assert unparse(expr, old=True) == " !f(a,0.5) && b =?= { 1 }"


def test_joined_expressions_get_the_parentheses_that_they_need():
    assert str(Binary("&&", parse("a || b"), parse("c ? d : e"))) == "(a || b) && (c ? d : e)"


def test_literals_that_python_holds_equal_are_different_expressions():
    assert len({parse(text) for text in ("1", "1.0", "true", "0.0", "-0.0")}) == 5


def test_expressions_share_the_clauses_that_they_have_in_common():
    first, second = (parse(f'Memory > {n} && (TARGET.Arch == "X86_64")') for n in (1, 2))
    assert first.right is second.right


@pytest.mark.parametrize("clause", ["(a -1)", "(a - 1)", "(f(a))", "(f(b))", '(a == "\\t")'])
@pytest.mark.parametrize("old", [False, True])
def test_a_clause_seen_before_reads_as_it_does_afresh(clause, old):
    for number in range(2):
        read = parse(f"{clause} + {number}", old=old)
        assert (read.left.inner, read.right.value) == (parse(clause[1:-1], old=old), number)


def test_the_clauses_that_are_kept_are_few_and_short():
    for number in range(parser._MAX_CLAUSES + 10):
        parse(f"(a == {number})")
    parse(f"(a == 1.{'0' * 1000})")
    assert len(parser._clauses) <= parser._MAX_CLAUSES
    assert max(len("".join(tokens)) for _, tokens in parser._clauses) < 1000


def test_sharing_keeps_apart_what_python_holds_equal():
    texts = [f"(x == {value})" for value in ("1", "1.0", "true", '"1"', "0", "0.0", "-0.0")]
    texts += ["(X == 1)", "(MY.x == 1)", "(my.x == 1)", "(x == (1))", '(x == "a")', '(x == "A")']
    assert [str(parse(text)) for text in texts] == texts
