import subprocess
import sys

import pytest


def python(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)


@pytest.mark.parametrize(
    ("ending", "status"), [("return 3", 3), ("exit(4)", 4), ("exit('why')", 1), ("1 / 0", 1)]
)
def test_a_process_ends_with_its_status_once_its_threads_and_handlers_have_run(ending, status):
    done = python(f"""
import atexit, threading
from kuntur.cli.startup import run_process

def late():
    threading.main_thread().join()
    print("thread", end=" ")

def main():
    atexit.register(print, "handler", end="")
    print("main", end=" ")
    threading.Thread(target=late).start()
    {ending}

run_process(main)
""")
    assert (done.returncode, done.stdout) == (status, "main thread handler")


def test_typing_extensions_is_left_out_and_can_still_be_imported():
    done = python("""
import sys
from kuntur.cli.startup import load
load("kuntur.compat.condor_submit", "main")
print(*sorted({"typing_extensions", "inspect", "msgspec"} & sys.modules.keys()))
import typing_extensions
""")
    assert (done.returncode, done.stdout) == (0, "msgspec\n")
