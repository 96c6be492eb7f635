import pytest

from tests.support.flows import Flows


@pytest.fixture
def flows(sim):
    sim.add_worker("node1", cpus=8)
    return Flows(sim)
