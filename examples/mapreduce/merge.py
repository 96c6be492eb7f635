#!/usr/bin/env python3
"""Reduce: add up the counts of all the shares, and print the ten modules that most others use."""

import json
from collections import Counter
from pathlib import Path

total = Counter()
for share in Path("work/shares.txt").read_text().split():
    total.update(json.loads(Path(f"work/{share}.json").read_text()))
for module, users in sorted(total.items(), key=lambda item: (-item[1], item[0]))[:10]:
    print(f"{users:4} {module}")
