import sqlite3
import subprocess
from contextlib import closing

import pytest

from kuntur.store.schema import COLUMNS, TABLES
from tests.support.pools import real_pool

SPOOLED = (
    "executable = /bin/cat\ntransfer_executable = false\nshould_transfer_files = YES\n"
    "input = in\noutput = out.$(Item)\nlog = log\nhold = true\nqueue in a b\n"
)


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.system)])
def new_store(request):
    """Gives the config of a pool with an empty store of each kind."""
    if request.param == "sqlite":
        return lambda: ""
    return lambda: f"DATABASE_URL = {request.getfixturevalue('postgres').new_database()}"


def test_a_live_pool_goes_on_elsewhere_from_its_backup(own_pool, tmp_path, new_store):
    own_pool.kuntur("run", "--", "/bin/true")
    (own_pool.work / "in").write_text("spooled")
    (own_pool.work / "job.sub").write_text(SPOOLED)
    own_pool.kuntur("shims", tmp_path / "bin")
    spool = [tmp_path / "bin" / "condor_submit", "-spool", "job.sub"]
    subprocess.run(spool, cwd=own_pool.work, env=own_pool.env, check=True)
    (own_pool.work / "in").unlink()
    copied = own_pool.json("backup", tmp_path / "first")
    assert copied == {"queued_clusters": 1, "finished_jobs": 1}
    assert "exists already" in own_pool.kuntur("backup", tmp_path / "first", check=False).stderr
    story = own_pool.json("why", "1.0")["timeline"]
    own_pool.kuntur("down")

    with real_pool(tmp_path / "second pool", new_store()) as second:
        second.kuntur("restore", tmp_path / "first")
        assert "already holds" in second.kuntur("restore", tmp_path / "first", check=False).stderr
        assert second.json("why", "1.0")["timeline"] == story
        second.kuntur("release", "2")
        second.kuntur("wait", "2")
        assert (own_pool.work / "log").read_text().count("Job terminated.") == 2
        assert second.submit("executable = /bin/true\nhold = true\nqueue") == 3
        copied = second.json("backup", tmp_path / "again")
        assert copied == {"queued_clusters": 2, "finished_jobs": 1}


def test_a_copy_carries_every_column():
    with closing(sqlite3.connect(":memory:")) as store:
        store.executescript(TABLES)
        tables = [
            name for (name,) in store.execute("SELECT name FROM sqlite_master WHERE type = 'table'")
        ]
        found = {
            t: tuple(row[1] for row in store.execute(f"PRAGMA table_info({t})")) for t in tables
        }
    assert found == COLUMNS | {"history": ("position", *COLUMNS["history"])}


def test_a_store_cut_to_nothing_is_damaged_and_not_a_new_pool(own_pool):
    (own_pool.home / "store.sqlite").touch()
    done = own_pool.kuntur("q", check=False)
    assert "is damaged" in done.stderr
    assert (own_pool.home / "store.sqlite").stat().st_size == 0
