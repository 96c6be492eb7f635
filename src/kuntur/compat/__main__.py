"""`python -m kuntur.compat condor_q ARG...` is what a shim runs."""

import gc
import sys

from kuntur.compat.commands import invoke

# A command's imports and rows are nearly all still in use when it ends.
gc.set_threshold(100_000)
sys.exit(invoke(sys.argv[1] if sys.argv[1:] else "", sys.argv[2:]))
