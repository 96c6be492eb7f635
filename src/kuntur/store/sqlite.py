"""The store of a pool with one server: a SQLite file in write-ahead mode."""

import asyncio
import os
import sqlite3
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec

from kuntur.model.records import Batch, Snapshot
from kuntur.store import retention
from kuntur.store.base import SCHEMA_VERSION, Reader, StoreError
from kuntur.store.reading import SqlReader
from kuntur.store.schema import TABLES
from kuntur.store.statements import Statement, statements

_APPLICATION_ID = int.from_bytes(b"Kntr")
_DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


class SqliteStore:
    def __init__(self, path: Path | None) -> None:
        """With no path it lives in memory, for the simulator."""
        self._path = path
        self._syncer = ThreadPoolExecutor(1, "sync")
        with self._explained():
            self._writer = self._connect()
            try:
                self._prepare()
                self._reading = self._connect() if path else self._writer
            except BaseException:
                self._writer.close()
                raise
        self.reader: Reader = SqlReader(self._reading.execute)

    def _connect(self) -> sqlite3.Connection:
        if self._path:
            # It holds users' environments. SQLite gives its other files the mode of this one.
            with suppress(FileExistsError):
                os.close(os.open(self._path, os.O_CREAT | os.O_EXCL, 0o600))
        where = self._path or ":memory:"
        return sqlite3.connect(where, isolation_level=None, check_same_thread=False)

    def _prepare(self) -> None:
        run = self._writer.execute
        [(application,)], [(version,)] = run("PRAGMA application_id"), run("PRAGMA user_version")
        is_new = not run("SELECT 1 FROM sqlite_master").fetchone()
        if not is_new and application != _APPLICATION_ID:
            raise StoreError(f"{self._path} is not a Kuntur store", fix="move it out of the way")
        if not is_new and version != SCHEMA_VERSION:
            raise StoreError(
                f"{self._path} has format {version}, and this Kuntur reads {SCHEMA_VERSION}",
                fix="upgrade Kuntur",
            )
        run("PRAGMA journal_mode = WAL")
        run("PRAGMA synchronous = FULL")
        run("PRAGMA fullfsync = ON")
        if is_new:
            self._writer.executescript(
                f"BEGIN; {TABLES}; INSERT INTO pool (id) VALUES ('{os.urandom(8).hex()}');"
                f"PRAGMA application_id = {_APPLICATION_ID};"
                f"PRAGMA user_version = {SCHEMA_VERSION}; COMMIT"
            )

    def load(self) -> Snapshot:
        with self._explained():
            snapshot = SqlReader(self._writer.execute).snapshot()
        # Rows whose submission never followed. On a full disk they can wait.
        with suppress(sqlite3.OperationalError):
            self._writer.execute(
                "DELETE FROM items WHERE staging NOT IN (SELECT staging FROM bodies)"
            )
        return snapshot

    async def commit(self, batch: Batch) -> None:
        await self._transact(statements(batch))

    async def expire(self, before: float) -> bool:
        with self._explained():
            plan = retention.expired(self._writer.execute, before)
        if plan:
            await self._transact(plan)
        return bool(plan)

    async def _transact(self, plan: Iterable[Statement]) -> None:
        # Only the sync goes to the thread: a statement there would wait for the GIL at every row.
        with self._explained(), self._rolled_back_on_error():
            self._write(plan)
            await asyncio.get_running_loop().run_in_executor(self._syncer, self._writer.commit)

    def commit_now(self, batch: Batch) -> None:
        """For a caller that has no event loop."""
        with self._explained(), self._rolled_back_on_error():
            self._write(statements(batch))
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
            if code in _DAMAGE or isinstance(error, msgspec.DecodeError):
                raise StoreError(
                    f"the store {self._path} is damaged: {error}",
                    fix="restore a copy of it, or move it away to start with an empty queue",
                ) from error
            if code == sqlite3.SQLITE_FULL:
                raise disk_full(self._path) from error
            raise StoreError(
                f"cannot write to the store {self._path}: {error}",
                fix="check that its disk has room and is writable",
            ) from error


def disk_full(path: Path | None) -> StoreError:
    return StoreError(
        f"the disk that holds {path} is full, so the pool takes no new work",
        fix="free some space and try again; the jobs that it has accepted are safe",
    )
