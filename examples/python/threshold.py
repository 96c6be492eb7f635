#!/usr/bin/env python3
"""Find the share of open cells at which a path first crosses a random grid, by bisection.

Each step of the search runs its trials as jobs, and their results choose the next step.
The known answer for a large grid is 0.5927. Usage: threshold.py [STEPS]
"""

import random
import sys
from itertools import repeat

import kuntur

SIZE = 40
JOBS = 4
GRIDS_IN_JOB = 25


def crosses(share: float, dice: random.Random) -> bool:
    closed_or_seen = [[dice.random() >= share for _ in range(SIZE)] for _ in range(SIZE)]
    todo = [(0, x) for x in range(SIZE)]
    while todo:
        y, x = todo.pop()
        if y >= 0 and 0 <= x < SIZE and not closed_or_seen[y][x]:
            if y == SIZE - 1:
                return True
            closed_or_seen[y][x] = True
            todo += [(y - 1, x), (y, x - 1), (y, x + 1), (y + 1, x)]
    return False


def crossings(share: float, seed: int) -> int:
    dice = random.Random(seed)
    return sum(crosses(share, dice) for _ in range(GRIDS_IN_JOB))


def main(steps: int) -> None:
    low, high = 0.4, 0.8
    # With no pool named, the executor would use yours. This one leaves nothing behind.
    with kuntur.temporary_pool() as pool, kuntur.Executor(pool, request_memory="100MB") as executor:
        for _ in range(steps):
            share = (low + high) / 2
            rate = sum(executor.map(crossings, repeat(share), range(JOBS))) / (JOBS * GRIDS_IN_JOB)
            print(f"{share:.3f} open: {rate:4.0%} of the grids are crossed")
            low, high = (share, high) if rate < 0.5 else (low, share)
        print(f"The threshold is near {(low + high) / 2:.2f}, after {len(pool.history())} jobs.")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 7)
