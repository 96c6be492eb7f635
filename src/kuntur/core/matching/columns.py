"""Some attributes of every slot, arranged so that a test on them takes few evaluations.

Each answer still comes from the evaluator, on a real slot that stands for those like it.
"""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, reduce
from itertools import accumulate
from operator import or_
from typing import Any, Final, NamedTuple

from kuntur.classad.values import UNDEFINED, Val, truth
from kuntur.core.slots import Bits, Slot

Test = Callable[[Slot], Val]

FEW: Final = 16
_BLOCK: Final = 32
# Beyond this, Python and the language may put an integer and a real in another order.
_EXACT: Final = 2**53
_TRUE, _FALSE, _UNDEFINED, _ERROR = range(4)
_DIGITS: Final = [bytes(b"01"[code == kind] for code in range(256)) for kind in range(FEW)]


class Outcomes(NamedTuple):
    """Where an expression is true, false and undefined. On the other slots it is an error."""

    true: Bits = 0
    false: Bits = 0
    undefined: Bits = 0

    def __or__(self, other: "Outcomes") -> "Outcomes":
        return Outcomes(*map(or_, self, other))


def outcomes(groups: Iterable[tuple[Slot, Bits]], test: Test) -> Outcomes:
    found = [0, 0, 0, 0]
    for sample, bits in groups:
        found[_kind(test(sample))] |= bits
    return Outcomes(*found[:_ERROR])


def _kind(value: Val) -> int:
    if value is False:
        return _FALSE
    if truth(value):
        return _TRUE
    if value is UNDEFINED:
        return _UNDEFINED
    return _FALSE if isinstance(value, int | float) else _ERROR


class Column:
    def __init__(self, slots: Sequence[Slot], names: Sequence[str]) -> None:
        """The slots are in the order of their bits. Any slot may stand in for a gap."""
        self._slots = slots
        columns: list[list[Any]] = [[slot.ad.own.get(name) for slot in slots] for name in names]
        self._values: list[Any] = columns[0] if columns else [None] * len(slots)
        # Python takes 1, 1.0 and True for the same.
        columns += [types for each in columns if len(set(types := list(map(type, each)))) > 1]
        self._keys = list(zip(*columns, strict=True)) if len(columns) > 1 else self._values
        self._samples = dict(zip(self._keys, slots, strict=True))

    def __len__(self) -> int:
        """How many slots differ."""
        return len(self._samples)

    def by_groups(self, test: Test) -> Outcomes:
        if len(self) <= FEW:
            return outcomes(self._groups, test)
        kinds = {key: _kind(test(sample)) for key, sample in self._samples.items()}
        return Outcomes(*self._where(kinds, _ERROR))

    @cached_property
    def _groups(self) -> list[tuple[Slot, Bits]]:
        numbers = {key: number for number, key in enumerate(self._samples)}
        return list(zip(self._samples.values(), self._where(numbers, len(self)), strict=True))

    def _where(self, codes: dict[Any, int], count: int) -> list[Bits]:
        """For each code below `count`, the slots that have it, with no loop in Python."""
        row = bytes(map(codes.__getitem__, self._keys))[::-1]
        return [int(row.translate(_DIGITS[code]), 2) for code in range(count)]

    def by_bisection(self, test: Test) -> Outcomes:
        """For a test that changes its answer at most once as the one attribute grows."""
        rising, below_block, others = self._ladder
        found = outcomes(others, test)
        if not rising:
            return found
        first = _kind(test(rising[0]))
        if first == _kind(test(rising[-1])):
            return found | outcomes([(rising[0], below_block[-1])], test)
        turn = bisect_left(rising, True, key=lambda slot: _kind(test(slot)) != first)
        low = below_block[turn // _BLOCK] | _union(rising[turn - turn % _BLOCK : turn])
        return found | outcomes([(rising[0], low), (rising[-1], below_block[-1] & ~low)], test)

    @cached_property
    def _ladder(self) -> tuple[list[Slot], list[Bits], list[tuple[Slot, Bits]]]:
        """The slots with a number, in order; those below each block of them; and the others."""
        values = self._values
        numeric = [
            index
            for index, value in enumerate(values)
            if (type(value) is int or type(value) is float) and -_EXACT < value < _EXACT
        ]
        rising = [self._slots[index] for index in sorted(numeric, key=values.__getitem__)]
        blocks = (_union(rising[n : n + _BLOCK]) for n in range(0, len(rising), _BLOCK))
        return rising, list(accumulate(blocks, or_, initial=0)), self._others(numeric)

    def by_name(self, name: str, test: Test) -> Outcomes:
        """For a test that answers alike wherever the one attribute is a string other than this."""
        directory, with_text, others = self._directory
        named = directory.get(name.lower(), [])
        rest = next((slots[0] for text, slots in directory.items() if text != name.lower()), None)
        unnamed = [(rest, with_text & ~_union(named))] if rest else []
        return outcomes([*others, *((slot, slot.bit) for slot in named), *unnamed], test)

    @cached_property
    def _directory(self) -> tuple[dict[str, list[Slot]], Bits, list[tuple[Slot, Bits]]]:
        """The slots with a string, by its lower case; all of those; and the others."""
        textual = [index for index, value in enumerate(self._values) if type(value) is str]
        directory: dict[str, list[Slot]] = {}
        for index in textual:
            directory.setdefault(self._values[index].lower(), []).append(self._slots[index])
        others = self._others(textual)
        return directory, ~reduce(or_, (bits for _, bits in others), 0), others

    def _others(self, taken: list[int]) -> list[tuple[Slot, Bits]]:
        groups: dict[object, Bits] = {}
        if len(taken) < len(self._slots):
            for index in sorted(set(range(len(self._slots))).difference(taken)):
                key = self._keys[index]
                groups[key] = groups.get(key, 0) | self._slots[index].bit
        return [(self._samples[key], bits) for key, bits in groups.items()]


def _union(slots: Sequence[Slot]) -> Bits:
    return reduce(or_, [slot.bit for slot in slots], 0)
