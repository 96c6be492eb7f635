import pytest

from kuntur.compat import htcondor2


@pytest.fixture
def schedd(pool, tmp_path, monkeypatch):
    monkeypatch.setenv("KUNTUR_HOME", str(pool.home))
    monkeypatch.chdir(tmp_path)
    htcondor2.reload_config()
    yield htcondor2.Schedd()
    htcondor2.reload_config()
