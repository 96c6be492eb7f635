"""A worker's launchers: one for each user, started when it is first needed."""

import asyncio
import os
import pwd
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from kuntur.errors import KunturError
from kuntur.launch.handle import Launcher, LauncherError
from kuntur.launch.protocol import Account, Order, Renew, Settings, Start
from kuntur.model.causes import NO_ACCOUNT
from kuntur.worker.commands import NoLauncher, Result
from kuntur.worker.folder import make_execute


class CannotRunError(KunturError):
    def __init__(self, problem: str, culprit: str) -> None:
        super().__init__(problem)
        self.culprit = culprit


class _User(NamedTuple):
    account: Account | None
    home: bytes


class Launchers:
    def __init__(
        self,
        settings: Settings,
        execute: Path,
        others_execute: Path,
        tell: Callable[[Sequence[Result]], None],
    ) -> None:
        self.settings = settings
        self._execute = execute
        self._others_execute = others_execute
        self._tell = tell
        self._open: dict[str, tuple[Launcher, _User]] = {}
        self._waiting: dict[str, list[Order]] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._lease = Renew(None)
        self._closed = self._has_others = False

    def send(self, user: str, order: Order) -> None:
        launcher, known = self._open.get(user, (None, None))
        if launcher is None or known is None or not launcher.alive:
            if not self._closed:
                self.open(user).append(order)
            return
        if type(order) is Start:
            order.env.setdefault(b"HOME", known.home)
        launcher.send(order)

    def open(self, user: str) -> list[Order]:
        """Returns the orders that wait for the launcher."""
        if user not in self._waiting:
            self._waiting[user] = []
            task = asyncio.create_task(self._start(user))
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)
        return self._waiting[user]

    def renew(self, lease: Renew) -> None:
        self._lease = lease
        for launcher, _ in self._open.values():
            if launcher.alive:
                launcher.send(lease)

    async def account(self, user: str) -> Account | None:
        """Also makes the parent of the user's scratch folders. Raises CannotRunError."""
        if user in self._open:
            return self._open[user][1].account
        return (await asyncio.to_thread(self._prepare, user)).account

    async def close(self) -> None:
        self._closed = True
        await asyncio.gather(*self._tasks)
        await asyncio.gather(*(launcher.close() for launcher, _ in self._open.values()))

    async def _start(self, user: str) -> None:
        try:
            # A directory service or a mount may take its time.
            known = await asyncio.to_thread(self._prepare, user)
            launcher = await Launcher.open(
                replace(self.settings, account=known.account), self._tell
            )
        except (CannotRunError, LauncherError) as error:
            culprit = error.culprit if isinstance(error, CannotRunError) else "launcher"
            starts = (order for order in self._waiting.pop(user) if isinstance(order, Start))
            self._tell([NoLauncher(start.id, error.problem, culprit) for start in starts])
            return
        self._open[user] = launcher, known
        launcher.send(self._lease)
        for order in self._waiting.pop(user):
            self.send(user, order)

    def _prepare(self, user: str) -> _User:
        known = _look_up(user) if user else _User(None, os.path.expanduser(b"~"))
        self._has_others |= bool(user)
        try:
            execute = self._others_execute if user else self._execute
            is_shared = self._has_others and execute == self._others_execute
            make_execute(execute, for_others=is_shared)
            if known.account:
                folder = execute / user
                folder.mkdir(mode=0o700, exist_ok=True)
                os.chown(folder, known.account.uid, known.account.gid, follow_symlinks=False)
        except OSError as error:
            problem = f"could not make the scratch folder {error.filename}: {error.strerror}"
            raise CannotRunError(problem, "EXECUTE") from error
        return known


def _look_up(user: str) -> _User:
    try:
        entry = pwd.getpwnam(user)
    except (KeyError, ValueError):
        entry = None
    if entry is None or "/" in user or user.startswith("."):
        raise CannotRunError(f"{NO_ACCOUNT} {user}", user)
    if entry.pw_uid == 0:
        raise CannotRunError("serves many users, and so runs no job as root", user)
    groups = tuple(os.getgrouplist(user, entry.pw_gid))
    return _User(Account(entry.pw_uid, entry.pw_gid, groups), os.fsencode(entry.pw_dir))
