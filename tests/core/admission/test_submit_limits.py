import pytest

from kuntur.errors import KunturError

RULES = """
SUBMIT_REQUIREMENT_NAMES = Small Polite
SUBMIT_REQUIREMENT_Small = TARGET.Doubled < 3000
SUBMIT_REQUIREMENT_Small_REASON = strcat(Size, " is too much")
SUBMIT_REQUIREMENT_Polite = Size < 5
SUBMIT_REQUIREMENT_Polite_IS_WARNING = true
"""
SWEEP = "+Size = $(Process)\n+Doubled = 2 * Size\nqueue {}"


def test_one_job_that_fails_a_requirement_refuses_the_submission(sim):
    sim.reconfigure(RULES)
    with pytest.raises(KunturError, match=r"job number 1500 .*config:3.*1500 is too much"):
        sim.submit(SWEEP.format(1501))
    assert sim.jobs() == []


def test_a_warning_is_given_once_and_the_jobs_are_queued(sim):
    sim.reconfigure(RULES)
    [accepted] = sim.ask(sim.submission(SWEEP.format(10))[0])
    [warning] = accepted.notices
    assert "SUBMIT_REQUIREMENT_Polite" in warning
    assert len(sim.jobs()) == 10


@pytest.mark.parametrize(
    ("knob", "fits", "too_many"),
    [
        ("MAX_JOBS_PER_SUBMISSION", ("alice", 5), ("alice", 6)),
        ("MAX_JOBS_PER_OWNER", ("bob", 5), ("alice", 3)),
        ("MAX_JOBS_SUBMITTED", ("bob", 2), ("carol", 1)),
    ],
)
def test_limits_on_the_queue(sim, knob, fits, too_many):
    sim.reconfigure(f"{knob} = 5")
    sim.submit("queue 3")
    sim.submit(f"queue {fits[1]}", fits[0])
    with pytest.raises(KunturError, match=f"{knob} is 5"):
        sim.submit(f"queue {too_many[1]}", too_many[0])
    assert len(sim.jobs()) == 3 + fits[1]


def test_late_jobs_enter_as_the_owners_other_jobs_leave(sim):
    sim.reconfigure("MAX_JOBS_PER_OWNER = 3")
    sim.submit("queue 2")
    sim.submit("max_materialize = 50\nqueue 100")
    assert sim.jobs() == ["1.0", "1.1", "2.0"]
    sim.remove(1)
    assert sim.jobs() == ["2.0", "2.1", "2.2"]


def test_only_an_administrator_edits_a_protected_attribute(sim):
    sim.reconfigure("PROTECTED_JOB_ATTRS = Tier\nIMMUTABLE_JOB_ATTRS = Project")
    sim.submit("queue")
    for user, attrs in (("alice", {"tier": 1}), ("admin", {"Project": 1})):
        with pytest.raises(KunturError, match="cannot be edited"):
            sim.edit(1, user, **attrs)
    assert sim.edit(1, "admin", Tier=1).done == 1
