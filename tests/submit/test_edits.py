import pytest

from kuntur.classad.unparse import unparse
from kuntur.errors import KunturError
from kuntur.submit.edits import attribute_for


@pytest.mark.parametrize(
    ("name", "text", "attribute", "value"),
    [
        ("request_memory", "62GB", "RequestMemory", "63488"),
        ("RequestMemory", "2 GB", "RequestMemory", "2048"),
        ("request_fpga", "2", "Requestfpga", "2"),
        ("priority", "3", "JobPrio", "3"),
        ("jobprio", "1 + 2", "JobPrio", "1 + 2"),
        ("batch_name", "two words", "JobBatchName", '"two words"'),
        ("arguments", "it's  x", "Arguments", "\"it''''s x\""),
        ("Arguments", '"a b"', "Arguments", '"a b"'),
        ("requirements", "Memory > 1", "Requirements", "Memory > 1"),
        ("+Project", '"x"', "Project", '"x"'),
        ("Colour", "undefined", "Colour", "undefined"),
    ],
)
def test_an_edit_takes_a_command_or_an_attribute(name, text, attribute, value):
    got_attribute, got_value = attribute_for(name, text)
    assert (got_attribute, unparse(got_value, old=True)) == (attribute, value)


@pytest.mark.parametrize(
    ("name", "text", "said"),
    [
        ("owner", '"root"', "set by the pool alone"),
        ("MY.JobStatus", "1", "set by the pool alone"),
        ("hold", "true", "kuntur hold"),
        ("universe", "local", "cannot be changed"),
        ("request_memroy", "2GB", "did you mean 'request_memory'"),
        ("request_memory", "lots of", "request_memory = lots of: "),
        ("priority", "", "no value"),
        ("a b", "1", "cannot be the name"),
    ],
)
def test_a_faulty_edit_is_refused(name, text, said):
    with pytest.raises(KunturError) as raised:
        attribute_for(name, text)
    assert said in str(raised.value)


def test_a_word_is_not_taken_for_a_size():
    with pytest.raises(KunturError, match="request_memory = lots: this is not a number"):
        attribute_for("request_memory", "lots")
    assert unparse(attribute_for("request_memory", "MY.lots")[1]) == "MY.lots"
