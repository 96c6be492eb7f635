import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kuntur.classad.ad import Ad
from kuntur.classad.parser import parse
from kuntur.errors import KunturError
from kuntur.submit.arguments import argument_attribute, arguments_of, with_outer_quotes


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.text("a '\"\\\t\n\u00a0", max_size=5), max_size=4))
def test_any_words_survive_the_new_syntax(words):
    attribute, value = argument_attribute(with_outer_quotes(words))
    assert arguments_of(Ad({attribute: value})) == words


def test_the_old_syntax_does_not_group():
    attribute, value = argument_attribute('say \\"a b\\"  it\'s')
    assert arguments_of(Ad({attribute: value})) == ["say", '"a', 'b"', "it's"]


def test_arguments_may_be_an_expression():
    assert arguments_of(Ad({"N": 3, "Arguments": parse('strcat("-n ", N)')})) == ["-n", "3"]


@pytest.mark.parametrize("text", ['"a" "b"', '"', '"it\'s"', 'a "b"'])
def test_unbalanced_quotes_are_refused(text):
    with pytest.raises(KunturError, match="quote"):
        argument_attribute(text)
