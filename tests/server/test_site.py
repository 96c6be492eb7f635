import os
import subprocess
import sys
from pathlib import Path

import pytest

from kuntur.errors import KunturError
from kuntur.launch.mounts import Mount
from kuntur.server.site import refuse_network_disk
from tests.support.pools import real_pool, until

MOUNTS = [
    Mount(b"/", b"/", b"ext4", []),
    Mount(b"/", b"/nethome", b"nfs4", []),
    Mount(b"/", b"/nethome/local", b"xfs", []),
]


def test_a_store_on_a_network_disk_is_refused_with_a_fix():
    with pytest.raises(KunturError, match=r"network file system \(nfs4\)") as refusal:
        refuse_network_disk(Path("/nethome/ana/.local/state"), MOUNTS)
    assert "KUNTUR_HOME" in refusal.value.fix
    refuse_network_disk(Path("/nethome/local/ana"), MOUNTS)
    refuse_network_disk(Path("/nethomely"), MOUNTS)


@pytest.fixture
def small_disk(tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=24m", "tmpfs", disk], check=True)
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)


def fill(disk):
    with pytest.raises(OSError, match="No space"), (disk / "filler").open("wb", 0) as filler:
        filler.writelines(bytes(4096) for _ in range(2**14))


@pytest.mark.system
def test_a_full_disk_refuses_new_work_and_loses_nothing(small_disk, tmp_path):
    with real_pool(small_disk) as pool:
        pool.work = tmp_path
        pool.script("gated", "echo ran >>runs; until [ -e go ]; do sleep 0.05; done")
        cluster = pool.submit("executable = gated\nlog = log\nqueue 50\n")
        until(lambda: (tmp_path / "runs").exists(), "a job to start")
        fill(small_disk)

        refused = pool.kuntur("submit", "job.sub", check=False)
        assert refused.returncode
        assert "is full" in refused.stderr
        (tmp_path / "go").touch()
        until(lambda: "is full" in pool.kuntur("edit", cluster, "Tries=1", check=False).stderr)
        assert pool.json("q")

        (small_disk / "filler").unlink()
        pool.kuntur("wait", cluster)
        assert (tmp_path / "runs").read_text().count("ran") == 50
        assert (tmp_path / "log").read_text().count("Job terminated.") == 50
        assert [ad["ClusterId"] for ad in pool.json("history")] == [cluster] * 50


@pytest.mark.system
def test_another_user_cannot_reach_a_personal_pool_even_with_its_modes_opened(own_pool):
    own_pool.kuntur("up")
    assert (own_pool.home / "socket").stat().st_mode & 0o077 == 0
    assert (own_pool.home / "store.sqlite").stat().st_mode & 0o077 == 0
    own_pool.home.chmod(0o777)
    (own_pool.home / "socket").chmod(0o777)
    stranger = (
        "import os, socket; os.setuid(65534)\n"
        "s = socket.socket(socket.AF_UNIX); s.connect('socket')\n"
        r"s.send(b'POST /v1/info HTTP/1.0\r\nContent-Length: 2\r\n\r\n{}'); print(s.recv(99))"
    )
    said = subprocess.check_output(
        [sys.executable, "-c", stranger], cwd=own_pool.home, env=os.environ
    )
    assert b"403 Forbidden" in said
