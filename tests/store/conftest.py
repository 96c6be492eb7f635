from contextlib import closing

import pytest

from kuntur.sim.pool import SimPool
from kuntur.store.sqlite import SqliteStore


@pytest.fixture
def store(tmp_path):
    with closing(SqliteStore(tmp_path / "store.db")) as opened:
        yield opened


@pytest.fixture
def sim(store):
    """A simulated pool that keeps its state in `store`."""
    return SimPool(store=store)
