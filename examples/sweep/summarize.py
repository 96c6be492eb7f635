#!/usr/bin/env python3
"""Add up the sweep's outputs, and find where half of the grids are crossed."""

from collections import Counter
from itertools import pairwise
from pathlib import Path

crossings: Counter[float] = Counter()
trials: Counter[float] = Counter()
for output in Path().glob("sweep.*.out"):
    probability, crossed, tried = output.read_text().split()
    crossings[float(probability)] += int(crossed)
    trials[float(probability)] += int(tried)

shares = [(p, crossings[p] / trials[p]) for p in sorted(trials)]
print("open  crossed")
for p, share in shares:
    print(f"{p:.2f}  {share:4.0%} {'#' * round(40 * share)}")
for (low, below), (high, above) in pairwise(shares):
    if below < 0.5 <= above:
        threshold = low + (high - low) * (0.5 - below) / (above - below)
        print(f"\nThe percolation threshold is near {threshold:.3f}.")
