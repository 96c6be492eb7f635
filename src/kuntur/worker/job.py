"""A job's ad on the worker. What the jobs of a cluster share is read and written out only once."""

import signal
from collections.abc import Iterable
from functools import lru_cache
from typing import Final

import msgspec

from kuntur.classad.ad import Ad
from kuntur.classad.compiled import value_of
from kuntur.classad.plain import Attrs
from kuntur.classad.syntax import Expr
from kuntur.classad.unparse import unparse
from kuntur.classad.values import Val, to_bytes
from kuntur.model.jobs import Exit

_MOST_CLUSTERS: Final = 256
_MOST_SHAPES: Final = 16
_SIGNALS: Final = {str(number): number for number in range(signal.NSIG)} | {
    name.removeprefix("SIG"): each.value for name, each in signal.Signals.__members__.items()
}
_decode: Final = msgspec.msgpack.Decoder(Attrs).decode


def ad_text(attributes: Iterable[tuple[str, Val | Expr]]) -> bytes:
    """As in the files `.job.ad` and `.machine.ad`."""
    lines = [
        f"{name} = {value if type(value) is int else unparse(value, old=True)}\n"
        for name, value in attributes
    ]
    return to_bytes("".join(lines))


class SharedText:
    """The text of ads that lie over one parent."""

    def __init__(self, parent: Ad) -> None:
        self._parent = parent
        self._without: dict[tuple[str, ...], bytes] = {}

    def of(self, ad: Ad) -> bytes:
        hidden = tuple(ad.own)
        if (shared := self._without.get(hidden)) is None:
            if len(self._without) >= _MOST_SHAPES:
                self._without.clear()
            shared = self._without[hidden] = ad_text(
                item for item in self._parent.items() if item[0].lower() not in ad.own
            )
        return shared + ad_text(ad.own_items())


class Cluster:
    def __init__(self, shared: bytes) -> None:
        self.ad = Ad.from_attrs(_decode(shared))
        self.text = SharedText(self.ad)
        self._has_matched = _has_matched(self.ad)

    def has_matched(self, job: Ad) -> bool:
        """Whether one of its jobs has a `$$()` to fill in."""
        return self._has_matched or _has_matched(job)


def _has_matched(ad: Ad) -> bool:
    return "$$(" in "".join([value for value in ad.own.values() if type(value) is str])


cluster_of: Final = lru_cache(maxsize=_MOST_CLUSTERS)(Cluster)


def text_of(job: Ad, name: str) -> str:
    value = job.find(name.lower())
    if value is not None and type(value) is not str:
        value = value_of(job, name)
    return value if type(value) is str else ""


def seconds_in(value: Val) -> float | None:
    return max(0.0, value) if type(value) is int or type(value) is float else None


def signal_of(job: Ad, *names: str) -> int | None:
    """The signal that the first of these attributes names, as a number or a word."""
    for name in names:
        value = value_of(job, name)
        if type(value) is str:
            value = _SIGNALS.get(value.upper().removeprefix("SIG"), 0)
        if type(value) is int and 0 < value < signal.NSIG:
            return value
    return None


def checkpoint_exit(job: Ad) -> Exit | None:
    """How the program ends when it has only saved its state, and is to be started again."""
    if job.find("successcheckpointexitbysignal") is True:
        number = signal_of(job, "SuccessCheckpointExitSignal")
        return Exit(signal=number) if number else None
    code = job.find("successcheckpointexitcode")
    return Exit(code) if type(code) is int else None
