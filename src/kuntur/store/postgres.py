"""The store of a pool with standby servers.

The leader is whoever holds an advisory lock. It writes through the very session that holds the
lock, so a server that has lost the lock can commit nothing.
"""

import asyncio
import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import Any, Final

import msgspec
import psycopg
from psycopg.conninfo import conninfo_to_dict
from psycopg.types.string import StrDumperUnknown

from kuntur.model.records import Batch, Snapshot
from kuntur.store import retention
from kuntur.store.base import SCHEMA_VERSION, AwayError, Reader, StoreError, newer_format
from kuntur.store.reading import SqlReader
from kuntur.store.schema import postgres_tables
from kuntur.store.statements import UNCLAIMED_ITEMS, Statement, statements

Connection = psycopg.Connection[tuple[Any, ...]]

_LOCK: Final = int.from_bytes(b"Kuntur")
# PostgreSQL ends the session of a leader that is frozen or cut off, which frees the lock.
SILENCE_SECONDS: Final = 6
# In the middle of a batch its session counts as active, which no timeout covers.
_END_SILENT_LEADER: Final = f"""
    SELECT pg_terminate_backend(pid) FROM pg_locks JOIN pg_stat_activity USING (pid)
    WHERE locktype = 'advisory' AND granted AND datname = current_database()
        AND (classid::bigint << 32 | objid::bigint) = {_LOCK} AND objsubid = 1
        AND wait_event IN ('ClientRead', 'ClientWrite')
        AND state_change < clock_timestamp() - interval '{SILENCE_SECONDS} s'
"""
_PING_INTERVAL: Final = 1.0
_PATIENCE: Final = {
    "connect_timeout": "5",
    "keepalives_idle": "2",
    "keepalives_interval": "1",
    "tcp_user_timeout": "5000",
}


class _Text(StrDumperUnknown):
    """PostgreSQL's text cannot hold a NUL, and one user's odd name must not fail a whole batch."""

    def dump(self, obj: str) -> Any:
        return super().dump(obj.replace("\0", "\N{SYMBOL FOR NULL}"))


class PostgresStore:
    def __init__(self, url: str) -> None:
        self.name = describe(url)
        self._url = url
        self._thread = ThreadPoolExecutor(1, "commit")
        self._closed = threading.Event()
        self._in_use = threading.Lock()
        self._confirmed_at = 0.0
        self._reading: Connection | None = None
        with self._explained():
            self._writer = connect(url)
        self.reader: Reader = SqlReader(self._read)

    def try_to_lead(self) -> bool:
        with self._explained():
            [(won,)] = self._writer.execute("SELECT pg_try_advisory_lock(%s)", (_LOCK,))
            if not won:
                # Another role's session cannot be ended, and then only the timeouts help.
                with suppress(psycopg.errors.InsufficientPrivilege):
                    self._writer.execute(_END_SILENT_LEADER)
                return False
            for setting in ("idle_session_timeout", "idle_in_transaction_session_timeout"):
                self._writer.execute(f"SET {setting} = '{SILENCE_SECONDS}s'")
            self._confirmed_at = time.monotonic()
            # A thread of its own, because loading a large queue keeps the loop for longer.
            threading.Thread(target=self._ping, daemon=True).start()
            self._transaction(self._prepare)
        return True

    def _prepare(self) -> None:
        run = self._writer.execute
        if run("SELECT to_regclass('kuntur.format')").fetchone() == (None,):
            run(f"CREATE SCHEMA IF NOT EXISTS kuntur; {postgres_tables()}")
            run("CREATE TABLE format (version INTEGER NOT NULL)")
            run("INSERT INTO format VALUES (%s)", (SCHEMA_VERSION,))
            run("INSERT INTO pool (id) VALUES (%s)", (os.urandom(8).hex(),))
        self._require_format(self._writer)

    def _require_format(self, connection: Connection) -> None:
        [(version,)] = connection.execute("SELECT version FROM format")
        if version != SCHEMA_VERSION:
            raise newer_format(self.name, version)

    def _ping(self) -> None:
        while not self._closed.wait(_PING_INTERVAL):
            try:
                self._transaction(lambda: None)
            except psycopg.Error:
                self._confirmed_at = 0.0
                return

    def _transaction(self, work: Callable[[], object]) -> None:
        with self._in_use:
            with self._writer.transaction():
                work()
                # The commit cannot succeed unless the session, and so the lock, outlives this.
                began = time.monotonic()
            self._confirmed_at = began

    def check(self) -> None:
        if time.monotonic() > self._confirmed_at + SILENCE_SECONDS:
            raise AwayError(f"this server has lost its lock in {self.name}")

    def _read(self, sql: str, values: Sequence[Any]) -> list[Any]:
        with self._explained():
            if self._reading is None or self._reading.closed:
                self._reading = connect(self._url)
            return select(self._reading, sql, values)

    def load(self) -> Snapshot:
        with self._explained():
            self._transaction(lambda: self._writer.execute(UNCLAIMED_ITEMS))
            return SqlReader(self._read).snapshot()

    async def commit(self, batch: Batch, *, may_block: bool = False) -> None:
        await self._apply(list(statements(batch)))

    async def expire(self, before: float) -> bool:
        if plan := retention.expired(self._read, before):
            await self._apply(plan)
        return bool(plan)

    async def _apply(self, plan: list[Statement]) -> None:
        await asyncio.get_running_loop().run_in_executor(self._thread, self.apply_now, plan)

    def commit_now(self, batch: Batch) -> None:
        self.apply_now(statements(batch))

    def apply_now(self, plan: Iterable[Statement]) -> None:
        def write() -> None:
            with self._writer.cursor() as cursor:
                for sql, rows in plan:
                    cursor.executemany(sql.replace("?", "%s"), rows)

        with self._explained():
            self._transaction(write)

    @contextmanager
    def frozen(self) -> Iterator[Callable[[str], Iterable[Any]]]:
        def rows(sql: str) -> Iterator[Any]:
            with copier.cursor("copy") as cursor:
                yield from cursor.execute(sql)

        with self._explained(), connect(self._url) as copier, copier.transaction():
            copier.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
            if copier.execute("SELECT to_regclass('kuntur.format')").fetchone() == (None,):
                raise StoreError(f"{self.name} holds no pool", fix="check the database's name")
            # A copy would carry this release's number over a later one's records.
            self._require_format(copier)
            yield rows

    def close(self) -> None:
        self._closed.set()
        self._thread.shutdown()
        with self._in_use:
            for connection in filter(None, (self._reading, self._writer)):
                with suppress(psycopg.Error):
                    connection.close()

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (msgspec.DecodeError, psycopg.errors.UndefinedTable) as error:
            raise StoreError(
                f"the store in {self.name} is damaged: {error}",
                fix="restore a backup into an empty database with `kuntur restore`",
            ) from error
        except psycopg.Error as error:
            said = " ".join(str(error).split())
            writer = getattr(self, "_writer", None)
            if writer is None or writer.closed or (self._reading and self._reading.closed):
                raise AwayError(
                    f"cannot reach {self.name}: {said}",
                    fix="check that PostgreSQL runs, and the URL's host, user and database",
                ) from error
            raise StoreError(
                f"{self.name} refused a write: {said}",
                fix="check that it has room, and that this user may create and write tables",
            ) from error


def connect(url: str) -> Connection:
    settings: dict[str, Any] = _PATIENCE | conninfo_to_dict(url)
    connection = psycopg.connect(autocommit=True, **settings)
    connection.adapters.register_dumper(str, _Text)
    connection.execute("SET search_path = kuntur")
    # Acknowledged means stored, whatever the site's default. A stricter one is kept.
    if connection.execute("SHOW synchronous_commit").fetchone() == ("off",):
        connection.execute("SET synchronous_commit = on")
    return connection


def select(connection: Connection, sql: str, values: Sequence[Any]) -> list[Any]:
    return connection.execute(sql.replace("?", "%s"), values).fetchall()


def describe(url: str) -> str:
    """For messages, so it leaves out the password."""
    try:
        settings = conninfo_to_dict(url)
    except psycopg.Error:
        raise StoreError(
            "the database's URL is malformed", fix="write postgresql://USER@HOST:PORT/DATABASE"
        ) from None
    return (
        f"the database {settings.get('dbname', '(default)')} on {settings.get('host', 'this host')}"
    )
