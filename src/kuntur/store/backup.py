"""Copying a pool, also while it runs. A backup is a folder with a SQLite store and the spool."""

import os
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, suppress
from itertools import chain, islice
from pathlib import Path
from typing import Any, Final, NamedTuple

from kuntur.errors import KunturError
from kuntur.store.base import Store
from kuntur.store.opening import STORE_FILE
from kuntur.store.schema import COLUMNS
from kuntur.store.sqlite import SqliteStore
from kuntur.store.statements import Statement

_SPOOL: Final = "spool"
_ROWS_AT_ONCE: Final = 2000
# Agents remember how far they have logged. A restored pool must not use those positions again.
_POSITIONS_SKIPPED: Final = 2**40


class Copied(NamedTuple):
    """This is the JSON of `kuntur backup` and `restore`."""

    queued_clusters: int
    finished_jobs: int


def back_up(source: Store, spool: Path, folder: Path) -> Copied:
    """The folder appears whole or not at all."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise KunturError(f"{folder} exists already", fix="name a new folder for the backup")
    try:
        with tempfile.TemporaryDirectory(prefix=f".{folder.name}.", dir=folder.parent) as scratch:
            partial = Path(scratch, "backup")
            partial.mkdir(mode=0o700)
            # Before and after, so that a file that the copied queue needs is missed by neither.
            _copy_spool(spool, partial / _SPOOL)
            with closing(SqliteStore(partial / STORE_FILE)) as copy, source.frozen() as rows:
                copy.apply_now(_copying(rows))
                copied = _count(copy)
            _copy_spool(spool, partial / _SPOOL)
            os.sync()
            partial.rename(folder)
    except OSError as error:
        raise KunturError(
            f"cannot write the backup {folder}: {error.strerror or error}",
            fix="name a folder whose parent exists, on a disk that has room",
        ) from error
    return copied


def restore(folder: Path, target: Store, spool: Path) -> Copied:
    if not (folder / STORE_FILE).is_file():
        raise KunturError(
            f"{folder} is not a backup", fix="name the folder that `kuntur backup` made"
        )
    if not target.try_to_lead():
        raise KunturError("a server is using the store", fix="stop every server of that pool first")
    if target.load().last_seq:
        raise KunturError(
            "the store already holds a pool, which a restore would destroy",
            fix="restore into an empty KUNTUR_HOME, or an empty database",
        )
    with closing(SqliteStore(folder / STORE_FILE)) as source, source.frozen() as rows:
        last_seq = source.load().last_seq
        try:
            _copy_spool(folder / _SPOOL, spool)
        except OSError as error:
            raise KunturError(
                f"cannot write the spool {spool}: {error.strerror or error}",
                fix="check that its disk has room",
            ) from error
        skip: Statement = ("UPDATE pool SET last_seq = ?", [(last_seq + _POSITIONS_SKIPPED,)])
        target.apply_now(chain(_copying(rows), [skip]))
    return _count(target)


def _copying(rows: Callable[[str], Iterable[Any]]) -> Iterator[Statement]:
    for table, columns in COLUMNS.items():
        yield f"DELETE FROM {table}", [()]
        # The history is numbered anew as it is inserted, in the same order.
        order = " ORDER BY position" if table == "history" else ""
        names, marks = ", ".join(columns), ", ".join("?" * len(columns))
        found = iter(rows(f"SELECT {names} FROM {table}{order}"))
        while piece := list(islice(found, _ROWS_AT_ONCE)):
            yield f"INSERT INTO {table} ({names}) VALUES ({marks})", piece


def _count(store: Store) -> Copied:
    with store.frozen() as rows:
        [(clusters,)] = rows("SELECT count(*) FROM clusters WHERE ended_at IS NULL")
        [(finished,)] = rows("SELECT count(*) FROM history")
    return Copied(clusters, finished)


def _copy_spool(source: Path, target: Path) -> None:
    for folder, _, names in os.walk(source):
        into = target / Path(folder).relative_to(source)
        into.mkdir(mode=0o700, parents=True, exist_ok=True)
        for name in names:
            old, new = Path(folder, name), into / name
            # A job may end, and its files go, while they are being copied.
            with suppress(FileNotFoundError):
                if not new.exists() or new.stat().st_mtime_ns != old.stat().st_mtime_ns:
                    shutil.copy2(old, new)
