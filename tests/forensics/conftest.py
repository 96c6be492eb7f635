import pytest

from tests.forensics.incidents import unpack


@pytest.fixture(scope="session")
def incidents(tmp_path_factory):
    """Each incident's evidence, by its name. Tests change only copies."""
    return unpack(tmp_path_factory.mktemp("incidents"))
