from hypothesis import given, settings
from hypothesis import strategies as st

from kuntur.classad.ad import Ad
from kuntur.submit.environment import copied_variables, environment_of, environment_text


@settings(derandomize=True, deadline=None, database=None)
@given(st.dictionaries(st.text("Ab_%", min_size=1, max_size=3), st.text("a '\"=;\n", max_size=6)))
def test_any_values_reach_the_job(variables):
    assert environment_of(Ad({"Environment": environment_text(variables)})) == variables


def test_the_old_attribute_is_read_too():
    assert environment_of(Ad({"Env": "A=1; B=x y"})) == {"A": "1", "B": "x y"}


def test_a_caller_may_change_what_it_is_given():
    job = Ad({"Environment": "A=1"})
    environment_of(job)["B"] = "2"
    assert environment_of(job) == {"A": "1"}


def test_a_list_of_only_exclusions_copies_the_rest():
    assert copied_variables("!*token*", {"MY_TOKEN": "s", "HOME": "/h"}) == {"HOME": "/h"}
