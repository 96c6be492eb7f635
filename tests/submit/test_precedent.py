import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from kuntur.errors import KunturError, Place
from kuntur.model.submission import Definition, Submission, Template
from kuntur.submit import precedent
from kuntur.submit.commands.table import SPELLINGS, STANDARD_RULES
from kuntur.submit.description import Description
from kuntur.submit.factory import JobFactory

HERE = Place("job.sub", 1)
TEXTS = ["", "1", "2", "true", "false", "no", "local", "a.sif", "a://b", "$(x)", "$(Process)"]
TEXTS += ["$(Cluster)", "$ENV(A)", "$(y)"]
NAMES = [*SPELLINGS, "MY.A", "MY.RequestGPUs", "MY.Cmd", "request_x", "y", "stdout"]
KNOBS = [[], [Definition("ARCH", "ARM", HERE)], [Definition("MY.JobPrio", "3", HERE)]]
AROUND = {
    "cwd": ["/a", "/b"],
    "spool": [False, True],
    "executable_kib": [1, 2],
    "input_kib": [0, 5000],
    "environ": [{"A": "1"}, {"A": "2", "B": ""}],
    "login": ["ana", "bo"],
    "knobs": KNOBS,
}


@pytest.fixture(autouse=True)
def precedents(monkeypatch):
    monkeypatch.setattr(precedent, "_precedents", kept := {})
    return kept


def sent(lines, **around):
    definitions = [Definition(*line, HERE) for line in ({"executable": "x"} | lines).items()]
    template = Template(HERE, definitions, items=2, variables=["x"])
    return Submission("job.sub", templates=[template], rows=["1", "2"], **{"cwd": "/"} | around)


def outcome(submission, cluster=1):
    try:
        factory = JobFactory(submission, cluster, 0)
        read = factory.description.environ_read
        return repr((factory.shared, factory.differences(1))), factory.varying, read
    except KunturError as error:
        return str(error)


def assert_unaffected(earlier, later):
    precedent._precedents.clear()
    alone = outcome(later, 2)
    precedent._precedents.clear()
    outcome(earlier)
    assert outcome(later, 2) == alone


@pytest.mark.parametrize(("before", "after"), [("1", "2"), ("", "1"), ("1", ""), ("1", "$(x)")])
def test_a_change_to_any_one_command_is_seen(before, after):
    for name in NAMES:
        assert_unaffected(sent({name: before}), sent({name: after}))


@pytest.mark.parametrize("field", AROUND)
def test_a_change_to_what_surrounds_the_commands_is_seen(field):
    lines = {"getenv": "true", "log": "a.log", "accounting_group": "bio"}
    earlier, later = (sent(lines, **{field: value}) for value in AROUND[field][:2])
    assert outcome(earlier) != outcome(later)
    assert_unaffected(earlier, later)


PAIRS = st.tuples(st.sampled_from(TEXTS), st.sampled_from([None, *TEXTS]))
SURROUNDINGS = st.fixed_dictionaries({}, optional={k: st.sampled_from(AROUND[k]) for k in AROUND})


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(st.dictionaries(st.sampled_from(NAMES), PAIRS, max_size=4), SURROUNDINGS, SURROUNDINGS)
@example({"getenv": ("true", None)}, {"environ": {"A": "1"}}, {})
@example({"output": ("$(y)", None), "y": ("1", "2")}, {}, {})
def test_an_earlier_submission_never_shows_in_a_later_one(pairs, around, changed):
    earlier = {name: first for name, (first, _) in pairs.items()}
    later = earlier | {name: text for name, (_, text) in pairs.items() if text is not None}
    assert_unaffected(sent(earlier, **around), sent(later, **around | changed))


def test_only_the_rules_that_read_a_change_run_again():
    def commands_read(arguments):
        submission = sent({"arguments": arguments, "request_memory": "1G", "getenv": "true"})
        description = Description(submission, SPELLINGS, cluster=1, now=0, owner="", environ={})
        precedent.first_job(description)
        return description.bound.keys()

    assert len(commands_read("one")) > len(STANDARD_RULES)
    assert commands_read("two") == {"shell", "arguments"}


def test_precedents_are_few_and_small(precedents):
    outcome(sent({"getenv": "true"}, environ={"A": "x" * precedent.MOST_CHARACTERS}))
    assert not precedents
    for number in range(precedent.MOST_PRECEDENTS + 1):
        outcome(sent({f"macro{number}": "1"}))
    assert 0 < len(precedents) <= precedent.MOST_PRECEDENTS
