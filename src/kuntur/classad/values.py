"""What an expression evaluates to. Python's own types serve wherever they can."""

from __future__ import annotations

from enum import Enum
from typing import TYPE_CHECKING, Final, TypeAlias

if TYPE_CHECKING:
    from kuntur.classad.ad import Ad

MIN_INT: Final = -(2**63)
MAX_INT: Final = 2**63 - 1


class Special(Enum):
    """The two values that say that there is no value."""

    UNDEFINED = "undefined"
    ERROR = "error"

    def __repr__(self) -> str:
        return self.name


UNDEFINED: Final = Special.UNDEFINED
ERROR: Final = Special.ERROR


class AbsTime:
    """An instant, and the offset from UTC in which it is shown. Both are in seconds."""

    __slots__ = ("offset", "seconds")

    def __init__(self, seconds: int, offset: int = 0) -> None:
        self.seconds = seconds
        self.offset = offset

    def __eq__(self, other: object) -> bool:
        return (
            type(other) is AbsTime and self.seconds == other.seconds and self.offset == other.offset
        )

    def __hash__(self) -> int:
        return hash((self.seconds, self.offset))

    def __repr__(self) -> str:
        return f"AbsTime({self.seconds}, {self.offset})"


class RelTime:
    """A length of time."""

    __slots__ = ("seconds",)

    def __init__(self, seconds: float) -> None:
        self.seconds = float(seconds)

    def __eq__(self, other: object) -> bool:
        return type(other) is RelTime and self.seconds == other.seconds

    def __hash__(self) -> int:
        return hash(self.seconds)

    def __repr__(self) -> str:
        return f"RelTime({self.seconds})"


Scalar: TypeAlias = bool | int | float | str | Special | AbsTime | RelTime
if TYPE_CHECKING:
    Val: TypeAlias = Scalar | tuple["Val", ...] | Ad
    """A list is a tuple. A string's bytes that are not UTF-8 are surrogate escapes."""
else:
    # A forward reference would start Python's compiler, which costs a command a millisecond.
    Val = object


def truth(value: object) -> bool:
    """Is this true as a Requirements: `true`, or a number other than zero?"""
    return value is True or ((type(value) is int or type(value) is float) and value != 0)


def wrap(number: int) -> int:
    """Wrap around at 64 bits."""
    return number if MIN_INT <= number <= MAX_INT else (number - MIN_INT) % 2**64 + MIN_INT


def to_bytes(text: str) -> bytes:
    """The language counts, cuts and orders strings by their bytes."""
    try:
        return text.encode("utf-8", "surrogateescape")
    except UnicodeEncodeError:
        return text.encode("utf-8", "replace")


def is_unicode(text: str) -> bool:
    """Is it free of surrogate escapes, so that JSON can carry it?"""
    return text.isascii() or text.encode("utf-8", "ignore").decode() == text


def legible(text: str) -> str:
    """With `?` for the bytes that are not UTF-8, which no message or record can carry."""
    return text if text.isascii() else text.encode(errors="replace").decode()


def from_bytes(data: bytes) -> str:
    return data.decode("utf-8", "surrogateescape")
