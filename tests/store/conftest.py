from contextlib import closing

import pytest

from kuntur.sim.pool import SimPool
from kuntur.store.opening import open_store


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.system)])
def store(request, tmp_path):
    url = request.getfixturevalue("postgres").new_database() if request.param == "postgres" else ""
    with closing(open_store(tmp_path, url)) as opened:
        assert opened.try_to_lead()
        yield opened


@pytest.fixture
def sim(store):
    """A simulated pool that keeps its state in `store`."""
    return SimPool(store=store)
