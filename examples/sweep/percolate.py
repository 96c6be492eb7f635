#!/usr/bin/env python3
"""How often do open cells join the top of a random grid to its bottom?

Usage: percolate.py PROBABILITY SEED. Prints the probability, the crossings and the trials.
"""

import random
import sys

SIZE = 48
TRIALS = 150


def crosses(probability: float, dice: random.Random) -> bool:
    cells = [(row, column) for row in range(SIZE) for column in range(SIZE)]
    unvisited = {cell for cell in cells if dice.random() < probability}
    frontier = [cell for cell in unvisited if cell[0] == 0]
    while frontier:
        row, column = frontier.pop()
        if row == SIZE - 1:
            return True
        beside = {(row + 1, column), (row - 1, column), (row, column + 1), (row, column - 1)}
        frontier += beside & unvisited
        unvisited -= beside
    return False


if __name__ == "__main__":
    probability = float(sys.argv[1])
    dice = random.Random(f"{probability} {sys.argv[2]}")
    print(probability, sum(crosses(probability, dice) for _ in range(TRIALS)), TRIALS)
