from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from threading import Event

import pytest

from kuntur.store.backup import back_up
from kuntur.store.base import AwayError, StoreError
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


def test_a_later_format_is_not_backed_up_as_this_one(postgres, tmp_path):
    with closing(PostgresStore(postgres.new_database())) as store:
        assert store.try_to_lead()
        store.apply_now([("UPDATE format SET version = version + 1", [()])])
        with pytest.raises(StoreError, match="upgrade Kuntur"):
            back_up(store, tmp_path / "spool", tmp_path / "backup")
    assert not (tmp_path / "backup").exists()
