import time

import pytest

from tests.forensics.incidents import unpack


@pytest.fixture(scope="session")
def incidents(tmp_path_factory):
    """Each incident's evidence, by its name. Tests change only copies."""
    return unpack(tmp_path_factory.mktemp("incidents"))


@pytest.fixture(autouse=True)
def _utc(monkeypatch):
    """Evidence that does not show its zone is read in the reader's own."""
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "UTC")
        time.tzset()
        yield
    time.tzset()
