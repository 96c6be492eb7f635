import os

import pytest

from kuntur.launch import mounts


@pytest.fixture
def local(tmp_path, monkeypatch):
    """The real paths, with `nfs` taken for a network mount."""
    for name in ("nfs", "disk"):
        (tmp_path / name).mkdir()
    table = [(b"/", b"ext4"), (bytes(tmp_path / "nfs"), b"nfs4")]
    monkeypatch.setattr(mounts, "read_mounts", lambda: [mounts.Mount(b"/", *m, []) for m in table])
    monkeypatch.chdir(tmp_path)
    paths = mounts.LocalPaths()
    paths.refresh()
    return paths


def test_a_network_mount_is_found_behind_links_and_dots(local, tmp_path):
    os.symlink("../nfs/user", "disk/home")
    os.symlink(tmp_path / "disk", "data")
    os.symlink("loop", "loop")
    names = ["disk", "data", "nfs2", "nfs", "data/../nfs/a", "data/home/x", "nfs/../disk", "loop"]
    found = [name for name in names if local.is_local_folder(bytes(tmp_path / name))]
    assert found == ["disk", "data", "nfs2"]


def test_a_script_is_only_as_local_as_its_interpreter(local, tmp_path):
    (tmp_path / "near").write_text("#!/bin/sh\n")
    (tmp_path / "far").write_text(f"#!{tmp_path}/nfs/python\n")
    assert local.is_local_program(bytes(tmp_path / "near"))
    assert not local.is_local_program(bytes(tmp_path / "far"))
