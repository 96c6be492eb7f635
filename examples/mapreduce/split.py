#!/usr/bin/env python3
"""Share out the modules of Python's own library, and write the list of the shares."""

import sys
import sysconfig
from pathlib import Path

parts = int(sys.argv[1])
modules = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
for part in range(parts):
    Path(f"work/share{part}.txt").write_text("".join(f"{path}\n" for path in modules[part::parts]))
Path("work/shares.txt").write_text("".join(f"share{part}\n" for part in range(parts)))
