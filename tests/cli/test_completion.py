import os
import subprocess
import sys
from pathlib import Path

TAB = """
eval "$(kuntur completion bash)"
COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1))
_kuntur_completion kuntur
echo "${COMPREPLY[@]}"
"""


def tab(pool, *words):
    env = pool.env | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.defpath}"}
    command = ["bash", "-c", TAB, "bash", "kuntur", *words]
    return subprocess.check_output(command, env=env, text=True).split()


def test_bash_completes_commands_options_and_job_ids(own_pool):
    assert tab(own_pool, "vac") == ["vacate"]
    assert tab(own_pool, "q", "--js") == ["--json"]
    assert (tab(own_pool, "why", ""), own_pool.pid("server")) == ([], None)
    own_pool.submit("executable = /bin/true\nhold = true\nqueue 12\n")
    assert tab(own_pool, "why", "") == ["1"]
    assert tab(own_pool, "release", "1.1") == ["1.1", "1.10", "1.11"]
