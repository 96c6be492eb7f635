"""Reading an event log, Kuntur's or HTCondor's, while it is still being written."""

import os
import re
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from kuntur.errors import KunturError

_MOST_LINE_BYTES = 2**16
_MOST_LINES_IN_EVENT = 2000

_HEAD = re.compile(
    r"(?P<kind>\d{3}) \((?P<cluster>-?\d{1,10})\.(?P<proc>-?\d{1,10})\.(?P<subproc>-?\d{1,10})\) "
    r"(?:(?P<iso>\d{4}-\d\d-\d\d)|(?P<month>\d\d?)/(?P<day>\d\d?)(?:/(?P<year>\d\d|\d{4}))?)"
    r"[ T](?P<clock>\d\d:\d\d:\d\d(?:\.\d+)?)(?P<utc>Z?) ?(?P<headline>.*)"
)


class LogEvent(NamedTuple):
    kind: int  # a `Kind`, unless the log is newer than this reader
    cluster: int
    proc: int  # -1 for the cluster as a whole
    subproc: int
    when: datetime  # local time with no zone, unless the log says that it is UTC
    headline: str
    body: tuple[str, ...]  # as written, with their indentation
    line: int  # where it starts

    def __str__(self) -> str:
        job = f"{self.cluster:03d}.{self.proc:03d}.{self.subproc:03d}"
        head = f"{self.kind:03d} ({job}) {self.when:%Y-%m-%d %H:%M:%S} {self.headline}"
        return "\n".join((head, *self.body, ""))


class _Assembler:
    """Lines in, events out. Lines that belong to no event are passed over."""

    def __init__(self, now: datetime, line: int = 0) -> None:
        self.now = now
        self.line = line
        self.open: LogEvent | None = None
        self._body: list[str] = []

    def feed(self, text: str) -> LogEvent | None:
        self.line += 1
        text = text.rstrip("\r\n").lstrip("\ufeff")
        if text.rstrip() == "...":
            return self.close()
        if (head := _HEAD.fullmatch(text)) and (when := _moment(head, self.now)):
            # An event that a crash cut short is dropped, and does not swallow the next.
            kind, cluster, proc, subproc = map(int, head.groups()[:4])
            headline = head["headline"].rstrip()
            self.open = LogEvent(kind, cluster, proc, subproc, when, headline, (), self.line)
            self._body = []
        elif self.open and len(self._body) < _MOST_LINES_IN_EVENT:
            self._body.append(text)
        return None

    def close(self) -> LogEvent | None:
        event, self.open = self.open, None
        return event._replace(body=tuple(self._body)) if event else None


def _moment(head: re.Match[str], now: datetime) -> datetime | None:
    if head["iso"]:
        days = [head["iso"]]
    else:
        # The old form has no year: it is the latest that does not put the event in the future.
        stated = head["year"]
        years = [int(stated) % 2000 + 2000] if stated else range(now.year + 1, now.year - 8, -1)
        days = [f"{year}-{int(head['month']):02d}-{int(head['day']):02d}" for year in years]
    for day in days:
        try:
            when = datetime.fromisoformat(f"{day} {head['clock']}")
        except ValueError:
            continue
        if len(days) == 1 or when - now < timedelta(days=1):
            return when.replace(tzinfo=UTC) if head["utc"] else when
    return None


def events_in(lines: Iterable[str], now: datetime | None = None) -> Iterator[LogEvent]:
    """The events of a finished text, such as an excerpt. The last needs no closing line."""
    assembler = _Assembler(now or datetime.now())
    for line in lines:
        if event := assembler.feed(line):
            yield event
    if event := assembler.close():
        yield event


class LogReader:
    """Gives each whole event of a file once. It holds no file open, and can be pickled."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = os.path.abspath(path)
        self.offset = 0
        self._line = 0
        self._inode: int | None = None

    def read(self) -> Iterator[LogEvent]:
        """What is new since the last event given. A half-written one is left for the next call."""
        try:
            with open(self.path, "rb") as file:
                status = os.fstat(file.fileno())
                if status.st_size < self.offset or self._inode not in (None, status.st_ino):
                    self.offset = self._line = 0
                self._inode = status.st_ino
                position = file.seek(self.offset)
                assembler = _Assembler(datetime.now(), self._line)
                while raw := file.readline(_MOST_LINE_BYTES):
                    position += len(raw)
                    last = raw
                    while len(last) == _MOST_LINE_BYTES and not last.endswith(b"\n"):
                        last = file.readline(_MOST_LINE_BYTES)
                        position += len(last)
                    if not last.endswith(b"\n"):
                        return
                    event = assembler.feed(raw.decode(errors="replace"))
                    if assembler.open is None:
                        self.offset, self._line = position, assembler.line
                    if event:
                        yield event
        except OSError as error:
            raise KunturError(
                f"cannot read the event log {self.path}: {error.strerror}",
                fix="give the file that the submit file's `log` names",
            ) from error
