"""The store of a pool with one server: a SQLite file in write-ahead mode."""

import asyncio
import os
import sqlite3
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import msgspec

from kuntur.model.records import Batch, Snapshot
from kuntur.store import retention
from kuntur.store.base import SCHEMA_VERSION, Reader, StoreError, newer_format
from kuntur.store.reading import SqlReader
from kuntur.store.schema import TABLES
from kuntur.store.statements import UNCLAIMED_ITEMS, Statement, statements

_APPLICATION_ID = int.from_bytes(b"Kntr")
_DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
_QUICK_SYNC_SECONDS = 0.005
_MOST_BLOCKED_SHARE = 0.1  # of the loop's time, by syncs that it makes itself


class SqliteStore:
    def __init__(self, path: Path | None) -> None:
        """With no path it lives in memory, for the simulator."""
        self._path = path
        self._syncer = ThreadPoolExecutor(1, "sync")
        self._synced_at, self._sync_seconds = 0.0, _QUICK_SYNC_SECONDS
        with self._explained():
            if path and not path.exists():
                _create(path)
            self._writer = self._connect()
            try:
                self._prepare()
                self._reading = self._connect() if path else self._writer
            except BaseException:
                self._writer.close()
                raise
        self.reader: Reader = SqlReader(self._read)

    def _connect(self) -> sqlite3.Connection:
        where = self._path or ":memory:"
        return sqlite3.connect(where, isolation_level=None, check_same_thread=False)

    def _prepare(self) -> None:
        if self._path is None:
            self._writer.executescript(_new_store())
        run = self._writer.execute
        [(application,)], [(version,)] = run("PRAGMA application_id"), run("PRAGMA user_version")
        if not run("SELECT 1 FROM sqlite_master").fetchone():
            raise self._damaged("it is empty")
        if application != _APPLICATION_ID:
            raise StoreError(f"{self._path} is not a Kuntur store", fix="move it out of the way")
        if version != SCHEMA_VERSION:
            raise newer_format(self._path, version)
        run("PRAGMA journal_mode = WAL")
        run("PRAGMA synchronous = FULL")
        run("PRAGMA fullfsync = ON")

    def try_to_lead(self) -> bool:
        """The server's pid file already keeps a second one out."""
        return True

    def check(self) -> None:
        pass

    def _read(self, sql: str, values: Sequence[Any]) -> list[Any]:
        with self._explained():
            return self._reading.execute(sql, values).fetchall()

    @contextmanager
    def frozen(self) -> Iterator[Callable[[str], Iterable[Any]]]:
        with self._explained(), closing(self._connect()) as copier:
            copier.execute("BEGIN")
            yield copier.execute

    def load(self) -> Snapshot:
        with self._explained():
            snapshot = SqlReader(self._writer.execute).snapshot()
        # On a full disk it can wait.
        with suppress(sqlite3.OperationalError):
            self._writer.execute(UNCLAIMED_ITEMS)
        return snapshot

    async def commit(self, batch: Batch, *, may_block: bool = False) -> None:
        await self._transact(statements(batch), may_block)

    async def expire(self, before: float) -> bool:
        with self._explained():
            plan = retention.expired(self._writer.execute, before)
        if plan:
            await self._transact(plan)
        return bool(plan)

    async def _transact(self, plan: Iterable[Statement], may_block: bool = False) -> None:
        # Only the sync goes to the thread: a statement there would wait for the GIL at every row.
        with self._explained(), self._rolled_back_on_error():
            self._write(plan)
            if may_block and self._is_at_rest():
                self._sync()
            else:
                await asyncio.get_running_loop().run_in_executor(self._syncer, self._sync)

    def _is_at_rest(self) -> bool:
        """Then waking the thread, and being woken by it, would be a third of the wait."""
        rested = time.monotonic() - self._synced_at
        return self._sync_seconds < min(_QUICK_SYNC_SECONDS, rested * _MOST_BLOCKED_SHARE)

    def _sync(self) -> None:
        began = time.monotonic()
        self._writer.commit()
        self._synced_at = time.monotonic()
        self._sync_seconds = self._synced_at - began

    def commit_now(self, batch: Batch) -> None:
        self.apply_now(statements(batch))

    def apply_now(self, plan: Iterable[Statement]) -> None:
        with self._explained(), self._rolled_back_on_error():
            self._write(plan)
            self._writer.commit()

    def _write(self, plan: Iterable[Statement]) -> None:
        self._writer.execute("BEGIN IMMEDIATE")
        for sql, rows in plan:
            self._writer.executemany(sql, rows)

    def close(self) -> None:
        self._syncer.shutdown()
        self._reading.close()
        self._writer.close()

    @contextmanager
    def _rolled_back_on_error(self) -> Iterator[None]:
        try:
            yield
        except Exception:
            self._writer.rollback()
            raise

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, msgspec.DecodeError, OSError) as error:
            code = getattr(error, "sqlite_errorcode", 0) & 0xFF
            lacks_part = str(error).startswith(("no such table", "no such column"))
            if code in _DAMAGE or lacks_part or isinstance(error, msgspec.DecodeError):
                raise self._damaged(error) from error
            if code == sqlite3.SQLITE_FULL:
                raise disk_full(self._path) from error
            raise StoreError(
                f"cannot write to the store {self._path}: {error}",
                fix="check that its disk has room and is writable",
            ) from error

    def _damaged(self, how: object) -> StoreError:
        return StoreError(
            f"the store {self._path} is damaged: {how}",
            fix="move it away, and then either `kuntur restore` a backup or start an empty queue",
        )


def _new_store() -> str:
    return (
        f"BEGIN; {TABLES}; INSERT INTO pool (id) VALUES ('{os.urandom(8).hex()}');"
        f"PRAGMA application_id = {_APPLICATION_ID}; PRAGMA user_version = {SCHEMA_VERSION}; COMMIT"
    )


def _create(path: Path) -> None:
    """It appears whole, so a file that is empty has been damaged, and is never taken for new."""
    # It holds users' environments. SQLite gives its other files this one's mode, which is 0600.
    with tempfile.NamedTemporaryFile(dir=path.parent, prefix=f".{path.name}.") as partial:
        with closing(sqlite3.connect(partial.name, isolation_level=None)) as new:
            new.executescript(_new_store())
        for stale in ("wal", "shm"):
            Path(f"{path}-{stale}").unlink(missing_ok=True)
        os.link(partial.name, path)


def disk_full(path: Path | None) -> StoreError:
    return StoreError(
        f"the disk that holds {path} is full, so the pool takes no new work",
        fix="free some space and try again; the jobs that it has accepted are safe",
    )
