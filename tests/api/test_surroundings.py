import os
import shutil

import pytest

from kuntur.api.surroundings import current_environ, found_on_path


def test_every_change_to_the_environment_is_seen(monkeypatch):
    for change in (
        lambda: monkeypatch.setenv("PROBE", "1"),
        lambda: monkeypatch.setenv("PROBE", "2"),
        lambda: os.environb.update({b"PROBE": b"\xff"}),
        lambda: monkeypatch.delenv("PROBE"),
        lambda: monkeypatch.setattr(os, "environ", {"PROBE": "3"}),
        lambda: os.environ.update(PROBE="4"),
    ):
        current_environ()
        change()
        assert current_environ() == dict(os.environ)


@pytest.mark.parametrize("path", ["a:b:c", "c/:b", "a", "", ":c", "/nowhere:c"])
def test_a_program_is_found_where_a_shell_finds_it(path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", path)
    (tmp_path / "a/tool").mkdir(parents=True)
    for folder, mode in (("b", 0o644), ("c", 0o755), (".", 0o755)):
        (tmp_path / folder).mkdir(exist_ok=True)
        (tmp_path / folder / "tool").touch(mode)
    assert found_on_path("tool") == shutil.which("tool")
