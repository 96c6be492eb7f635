"""Whole scripts of condor_* commands, each held to what HTCondor 23.9.6 printed for it.

A case is cases/TOPIC/NAME.sh, run by /bin/sh after lib.sh in an empty folder, and NAME.out is its
recorded output. The cases are model-written. They share one pool, which pool.conf describes.
"""

import os
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pytest

from tests.support.shims import add_shims

pytestmark = [pytest.mark.system, pytest.mark.timeout(600)]

HERE = Path(__file__).parent
POOL_CONFIG = (HERE / "pool.conf").read_text()
CASES = sorted(HERE.glob("cases/*/*.sh"))
AT_ONCE = 6
TIME_LIMIT = 180


def perform(case, folder, env):
    work = folder / "work"
    work.mkdir()
    # Files, because a pipe would stay open for as long as anything that the case left running.
    with (folder / "stdout").open("w") as stdout, (folder / "stderr").open("w") as stderr:
        shell = subprocess.Popen(
            ["/bin/sh", "-c", '. "$1"; . "$2"; exit 0', "sh", HERE / "lib.sh", case],
            cwd=work,
            env=env | {"LC_ALL": "C"},
            umask=0o022,
            stdin=subprocess.DEVNULL,
            stdout=stdout,
            stderr=stderr,
            start_new_session=True,
        )
    with suppress(subprocess.TimeoutExpired):
        shell.wait(TIME_LIMIT)
    with suppress(ProcessLookupError):
        os.killpg(shell.pid, signal.SIGKILL)
    return shell.wait(), (folder / "stdout").read_text(), (folder / "stderr").read_text()


@pytest.fixture(scope="module")
def performances(request, pool, tmp_path_factory):
    """The cases that were selected run side by side, since each mostly waits."""
    add_shims(pool)
    pool.kuntur("up")
    chosen = [
        item.callspec.params["case"]
        for item in request.session.items
        if item.module is request.module
    ]
    with ThreadPoolExecutor(AT_ONCE) as threads:
        yield {
            case: threads.submit(perform, case, tmp_path_factory.mktemp("case"), pool.env)
            for case in chosen
        }
        threads.shutdown(cancel_futures=True)


@pytest.mark.xdist_group("behaviour")
@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case.parent.name}/{case.stem}")
def test_a_script_prints_what_it_prints_on_htcondor(performances, case):
    status, stdout, stderr = performances[case].result()
    assert (status, stdout) == (0, case.with_suffix(".out").read_text()), stderr
