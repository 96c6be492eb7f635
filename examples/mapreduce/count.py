#!/usr/bin/env python3
"""Map: count what the Python files that are listed on standard input import."""

import json
import re
import sys
from collections import Counter
from pathlib import Path

IMPORT = re.compile(rb"^\s*(?:import (\w+)[\w.]*(?: as \w+)?$|from (\w+)[\w.]* import )", re.M)

counts = Counter()
for path in sys.stdin.read().splitlines():
    counts.update(
        {(plain or named).decode() for plain, named in IMPORT.findall(Path(path).read_bytes())}
    )
json.dump(counts, sys.stdout)
