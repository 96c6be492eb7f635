from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from threading import Event

import pytest

from kuntur.store.base import AwayError
from kuntur.store.postgres import PostgresStore
from tests.support.pools import until

pytestmark = pytest.mark.system


def test_a_leader_that_falls_silent_in_the_middle_of_a_batch_is_deposed(postgres):
    url, stalled, thawed = postgres.new_database(), Event(), Event()

    def rows():
        yield (2,)
        stalled.set()
        thawed.wait()
        yield (3,)

    with (
        closing(PostgresStore(url)) as leader,
        closing(PostgresStore(url)) as standby,
        ThreadPoolExecutor(1) as thread,
    ):
        assert leader.try_to_lead()
        commit = thread.submit(leader.apply_now, [("UPDATE format SET version = ?", rows())])
        try:
            assert stalled.wait(30)
            assert not standby.try_to_lead()
            until(standby.try_to_lead, "the lock", patience=30)
        finally:
            thawed.set()
        with pytest.raises(AwayError):
            commit.result()
