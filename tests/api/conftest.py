import pytest

import kuntur


@pytest.fixture(scope="module")
def _connected(pool):
    pool.kuntur("up")
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("KUNTUR_CONFIG", raising=False)
        return kuntur.connect(home=pool.home)


@pytest.fixture
def api(_connected, tmp_path, monkeypatch):
    """The module's real pool, used from an empty folder."""
    monkeypatch.chdir(tmp_path)
    return _connected
