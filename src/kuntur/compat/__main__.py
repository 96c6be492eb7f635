"""`python -m kuntur.compat condor_q ARG...` is what a shim runs."""

import sys

from kuntur.cli.startup import run_process
from kuntur.compat.commands import invoke

run_process(lambda: invoke(sys.argv[1] if sys.argv[1:] else "", sys.argv[2:]))
