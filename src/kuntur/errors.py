"""The one kind of error that is meant for a person: where, what, and what to do."""

from typing import NamedTuple


class Place(NamedTuple):
    """Where a value was written. Line 0 is a source without lines, such as the command line."""

    file: str
    line: int = 0

    def __str__(self) -> str:
        return f"{self.file}:{self.line}" if self.line else self.file


class KunturError(Exception):
    """A mistake or an expected failure. Commands print it and exit, with no traceback."""

    def __init__(self, problem: str, *, fix: str = "", place: Place | None = None) -> None:
        super().__init__(problem)
        self.problem = problem
        self.fix = fix
        self.place = place

    def __str__(self) -> str:
        return _worded(self.problem, self.fix, self.place)


class Notice(NamedTuple):
    """A warning: something that is probably a mistake, and does not stop the work."""

    problem: str
    fix: str = ""
    place: Place | None = None

    def __str__(self) -> str:
        return _worded(self.problem, self.fix, self.place)


def _worded(problem: str, fix: str, place: Place | None) -> str:
    text = f"{place}: {problem}" if place else problem
    return f"{text}\n  fix: {fix}" if fix else text
