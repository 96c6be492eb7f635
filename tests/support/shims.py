"""The condor_* commands, first on the PATH of a real pool's user."""

import os
import subprocess

from kuntur.compat.shims import write_shims
from tests.support.pools import PATIENCE


def add_shims(pool):
    """Returns a function that runs a line of shell, as a workflow tool would."""
    folder = pool.home.parent / "bin"
    write_shims(folder)
    pool.env["PATH"] = f"{folder}{os.pathsep}{pool.env['PATH']}"

    def shell(line, check=True, **options):
        options = {"cwd": pool.work, "env": pool.env, "timeout": PATIENCE} | options
        done = subprocess.run(line, shell=True, capture_output=True, text=True, **options)
        assert "Traceback" not in done.stderr, done.stderr
        assert not check or done.returncode == 0, done.stdout + done.stderr
        return done

    return shell
