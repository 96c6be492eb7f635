"""A cgroup for a job, in either version, inside a folder below the launcher's own cgroup.

Version 2 has one tree, and version 1 a tree for each controller, so a place is a folder for
each controller. A job's cgroup is used again, because the kernel is slow to free one.
"""

import contextlib
import errno
import glob
import os
from collections.abc import Iterator
from typing import Final, TypeAlias

from kuntur.launch.mounts import read_mounts
from kuntur.launch.protocol import Account, Limits

Place: TypeAlias = dict[str, str]  # Folders by controller, with "" for the tree of version 2.

_CONTROLLERS: Final = ("memory", "cpu")
_WORKER_LEAF: Final = "kuntur-worker"
_CPU_PERIOD: Final = 100_000  # Microseconds; the kernel's default.
_NO_LIMITS: Final = Limits()
# A cgroup that still holds more than this, in /dev/shm say, would charge it to the next job.
_MAX_LEFTOVER: Final = 1 << 20


class Cgroup:
    """What the two versions have in common."""

    version = ""
    join_file = ""

    def __init__(self, place: Place) -> None:
        self.folders = list(dict.fromkeys(place.values()))
        self.limits = _NO_LIMITS
        self._memory = place.get("memory")
        self._cpu = place.get("cpu")

    @property
    def limits_memory(self) -> bool:
        return self._memory is not None

    def join(self) -> None:
        for folder in self.folders:
            _write(folder, self.join_file, 0)

    def pids(self) -> list[int]:
        return list(pids_below(self.folders[0]))

    def set_limits(self, limits: Limits) -> None:
        old = self.limits
        if self._memory and limits.memory != old.memory:
            self._limit_memory(self._memory, limits.memory)
        if self._cpu and (limits.cpus, limits.cap_cpus) != (old.cpus, old.cap_cpus):
            cpus = limits.cpus or 1.0
            quota = max(1000, round(cpus * _CPU_PERIOD)) if limits.cap_cpus else None
            self._limit_cpu(self._cpu, cpus, quota)
        self.limits = limits

    def memory(self) -> int | None:
        """Without the page cache. None if the memory controller is not there."""
        return self._used_memory(self._memory) if self._memory else None

    def hit_memory_limit(self) -> bool:
        """Whether the kernel has killed for this limit, rather than for the machine's sake."""
        limit = self.limits.memory
        return bool(self._memory and limit is not None and self._killed(self._memory, limit))

    def _limit_memory(self, folder: str, limit: int | None) -> None:
        raise NotImplementedError

    def _limit_cpu(self, folder: str, cpus: float, quota: int | None) -> None:
        raise NotImplementedError

    def _used_memory(self, folder: str) -> int:
        raise NotImplementedError

    def _killed(self, folder: str, limit: int) -> bool:
        raise NotImplementedError


class CgroupV1(Cgroup):
    version = "v1"
    # A thread that moves itself takes no global lock, and so never waits for RCU.
    join_file = "tasks"

    def _limit_memory(self, folder: str, limit: int | None) -> None:
        _write(folder, "memory.swappiness", 0)
        _write(folder, "memory.limit_in_bytes", -1 if limit is None else limit)
        _write(folder, "memory.max_usage_in_bytes", 0)

    def _limit_cpu(self, folder: str, cpus: float, quota: int | None) -> None:
        _write(folder, "cpu.shares", max(2, round(cpus * 1024)))
        _write_if_allowed(folder, "cpu.cfs_quota_us", quota or -1)

    def _used_memory(self, folder: str) -> int:
        return _total(folder, "memory.stat", "total_rss", "total_shmem")

    def _killed(self, folder: str, limit: int) -> bool:
        return (
            _total(folder, "memory.oom_control", "oom_kill") > 0
            and int(_read(folder, "memory.max_usage_in_bytes")) >= limit * 0.9
        )


class CgroupV2(Cgroup):
    version = "v2"
    join_file = "cgroup.procs"

    def _limit_memory(self, folder: str, limit: int | None) -> None:
        _write(folder, "memory.max", "max" if limit is None else limit)
        _write_if_allowed(folder, "memory.swap.max", "max" if limit is None else 0)

    def _limit_cpu(self, folder: str, cpus: float, quota: int | None) -> None:
        _write(folder, "cpu.weight", min(10_000, max(1, round(cpus * 100))))
        _write_if_allowed(folder, "cpu.max", f"{quota or 'max'} {_CPU_PERIOD}")

    def _used_memory(self, folder: str) -> int:
        return _total(folder, "memory.stat", "anon", "shmem")

    def _killed(self, folder: str, limit: int) -> bool:
        return all(_total(folder, "memory.events", event) for event in ("oom", "oom_kill"))


class Cgroups:
    """One launcher's folder of cgroups. Made before the launcher gives up root."""

    def __init__(self, own: Place, family: int, account: Account | None = None) -> None:
        self._kind = CgroupV2 if "" in own else CgroupV1
        self.version = self._kind.version
        self._idle: list[Cgroup] = []
        self._count = 0
        name = f"kuntur-{family:x}-{os.getpid()}"
        if "" in own:
            base = _base_of(own[""])
            controllers = _delegate(base)
            self._place = dict.fromkeys(["", *controllers], f"{base}/{name}")
        else:
            self._place = {controller: f"{path}/{name}" for controller, path in own.items()}
        self._folders = self._kind(self._place).folders
        self._home: list[int] = []
        try:
            self._make_folders(account)
        except OSError:
            self.close()
            raise

    @property
    def limits_memory(self) -> bool:
        return "memory" in self._place

    def take(self, limits: Limits | None) -> Cgroup:
        while True:
            is_new = not self._idle
            cgroup = self._make() if is_new else self._idle.pop()
            try:
                cgroup.set_limits(limits or _NO_LIMITS)
            except OSError:  # A used cgroup can refuse a limit that is below what it holds.
                self._discard(cgroup)
                if is_new:
                    raise
            else:
                return cgroup

    def give_back(self, cgroup: Cgroup, *, spoilt: bool) -> None:
        """The kernel's count of kills cannot be reset, so a cgroup with one is `spoilt`."""
        if spoilt or (cgroup.memory() or 0) > _MAX_LEFTOVER:
            self._discard(cgroup)
        else:
            self._idle.append(cgroup)

    def go_home(self) -> None:
        """Leave the cgroup that this process joined for a job to be born in."""
        for file in self._home:
            os.write(file, b"0")

    def close(self) -> None:
        while self._home:
            os.close(self._home.pop())
        for folder in self._folders:
            remove_folder(folder)

    def _make_folders(self, account: Account | None) -> None:
        for folder in self._folders:
            os.mkdir(folder)
            if account:
                os.chown(folder, account.uid, account.gid)
        if unified := self._place.get(""):
            _delegate(unified)
            if account:
                # A user can move a process only within a tree whose top the user owns.
                os.mkdir(f"{unified}/launcher")
                _write(unified, "launcher/cgroup.procs", 0)
                for name in ("cgroup.procs", "launcher/cgroup.procs"):
                    os.chown(f"{unified}/{name}", account.uid, account.gid)
        now = own_cgroups()
        homes = [now[""]] if unified else {now[controller] for controller in self._place}
        for home in homes:
            self._home.append(os.open(f"{home}/{self._kind.join_file}", os.O_WRONLY))

    def _make(self) -> Cgroup:
        self._count += 1
        cgroup = self._kind({key: f"{path}/{self._count}" for key, path in self._place.items()})
        for folder in cgroup.folders:
            os.mkdir(folder)
        return cgroup

    @staticmethod
    def _discard(cgroup: Cgroup) -> None:
        for folder in cgroup.folders:
            remove_folder(folder)


def open_cgroups(family: int, account: Account | None, *, need_memory: bool) -> Cgroups | None:
    """The best that this process may write to: with the memory controller, if possible."""
    own = own_cgroups()
    places: list[Place] = []
    if "memory" in own:
        places += [{key: own[key] for key in _CONTROLLERS if key in own}, {"memory": own["memory"]}]
    if "" in own:
        places.append({"": own[""]})
    for place in places:
        with contextlib.suppress(OSError):
            cgroups = Cgroups(place, family, account)
            if cgroups.limits_memory or not need_memory:
                return cgroups
            cgroups.go_home()
            cgroups.close()
    return None


def own_cgroups() -> Place:
    try:
        lines = _read("/proc/self", "cgroup").splitlines()
    except OSError:
        return {}
    paths = {
        controller: path
        for _, controllers, path in (line.split(":", 2) for line in lines)
        for controller in controllers.split(",")
    }
    own: Place = {}
    for mount in read_mounts():
        if mount.type == b"cgroup":
            keys = [key for key in _CONTROLLERS if key.encode() in mount.options]
        else:
            keys = [""] if mount.type == b"cgroup2" else []
        for key in paths.keys() & keys:
            # A container sees only part of the tree, mounted as if it were the whole.
            inside = os.path.relpath(paths[key], os.fsdecode(mount.root))
            if not inside.startswith("..") and not paths[key].startswith("/.."):
                own[key] = os.path.normpath(os.path.join(os.fsdecode(mount.point), inside))
    return own


def find_folders(family: int, launcher: int | None) -> list[str]:
    """The folders that launchers made when they were started from this process's cgroup."""
    pattern = f"kuntur-{family:x}-{launcher or '*'}"
    bases = {glob.escape(_base_of(path)) for path in own_cgroups().values()}
    return [folder for base in bases for folder in glob.glob(f"{base}/{pattern}")]


def pids_below(folder: str) -> Iterator[int]:
    with contextlib.suppress(OSError):
        yield from map(int, _read(folder, "cgroup.procs").split())
        if os.stat(folder).st_nlink > 2:
            for child in [entry.path for entry in os.scandir(folder) if entry.is_dir()]:
                yield from pids_below(child)


def remove_folder(folder: str) -> None:
    """Remove as much of a tree of cgroups as is empty and this user's to remove."""
    for path, _, _ in os.walk(folder, topdown=False):
        with contextlib.suppress(OSError):
            os.rmdir(path)


def _base_of(own: str) -> str:
    return own.removesuffix(f"/{_WORKER_LEAF}")


def _delegate(folder: str) -> list[str]:
    """Hand the controllers down to a version 2 cgroup's children, and list those that are."""
    for controller in set(_read(folder, "cgroup.controllers").split()) & set(_CONTROLLERS):
        with contextlib.suppress(OSError):
            try:
                _write(folder, "cgroup.subtree_control", f"+{controller}")
            except OSError as error:
                if error.errno == errno.EBUSY and _vacate(folder):
                    _write(folder, "cgroup.subtree_control", f"+{controller}")
    return [
        name for name in _read(folder, "cgroup.subtree_control").split() if name in _CONTROLLERS
    ]


def _vacate(folder: str) -> bool:
    """Only a cgroup with no processes can hand controllers down, so move ours into a leaf.

    A cgroup that holds more than the worker and this launcher is not ours to rearrange.
    """
    pids = set(map(int, _read(folder, "cgroup.procs").split()))
    if not pids <= {os.getpid(), os.getppid()}:
        return False
    os.makedirs(f"{folder}/{_WORKER_LEAF}", exist_ok=True)
    for pid in pids:
        _write(folder, f"{_WORKER_LEAF}/cgroup.procs", pid)
    return True


def _read(folder: str, name: str) -> str:
    with open(f"{folder}/{name}", "rb", buffering=0) as file:
        return os.fsdecode(file.read())


def _total(folder: str, name: str, *keys: str) -> int:
    words = _read(folder, name).split()
    return sum(int(words[words.index(key) + 1]) for key in keys if key in words)


def _write(folder: str, name: str, value: int | str) -> None:
    file = os.open(f"{folder}/{name}", os.O_WRONLY | os.O_TRUNC)
    try:
        os.write(file, str(value).encode())
    finally:
        os.close(file)


def _write_if_allowed(folder: str, name: str, value: int | str) -> None:
    """For what a kernel may be built without, or a parent's tighter limit may forbid."""
    with contextlib.suppress(OSError):
        _write(folder, name, value)
