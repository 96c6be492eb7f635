"""Whatever a user sets or a worker advertises, the core stays whole and its store reloads."""

import pytest

from kuntur.sim.trials import checks
from kuntur.sim.trials.standard import STANDARD
from kuntur.sim.trials.trial import Trial

ODD = ["-1", "0", "0.5", "1e300", 'real("NaN")', "9223372036854775807", '"text"', "{1, 2}"]
ODD += ["[a = 1]", "error", "undefined", "true", "{name}", "TARGET.{name}", "random(3)"]
BOOKS = [
    checks.the_store_has_the_same_records,
    checks.a_new_core_has_the_same_jobs,
    checks.the_accounts_add_up,
    checks.the_indexes_add_up,
]


@pytest.fixture
def trial():
    trial = Trial(0, STANDARD)
    with trial.pool as pool:
        pool.add_worker("node1", cpus=2, config="MACHINE_RESOURCE_GPUs = 1")
        pool.submit("request_gpus = $(Process)\nqueue 3")
        yield trial


def stir(trial):
    trial.pool.vacate(1)
    trial.pool.advance(11)
    trial.check(BOOKS)


@pytest.mark.parametrize(
    "name",
    [
        *("RequestCpus", "RequestMemory", "RequestGPUs", "RequireGPUs", "Requirements", "Rank"),
        *("JobPrio", "AccountingGroup", "ShouldTransferFiles", "UserLog", "LeaveJobInQueue"),
    ],
)
def test_any_value_of_a_jobs_attribute(trial, name):
    for value in ODD:
        assert trial.pool.edit(1, **{name: value.replace("{name}", name)}).done == 3
        stir(trial)


@pytest.mark.parametrize("name", ["Start", "Rank", "SlotWeight", "ConsumptionCpus", "Cpus"])
def test_any_value_of_a_slots_attribute(trial, name):
    for value in ODD:
        trial.pool.advertise("node1", **{name: value.replace("{name}", name)})
        stir(trial)
        assert trial.pool.jobs() == ["1.0", "1.1", "1.2"]
