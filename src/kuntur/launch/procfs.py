"""Tracking on Linux, with no privileges.

The launcher is a subreaper, so whatever a job starts stays below the launcher: under the job's
main process, or under an orphan that the launcher has adopted. One read of the launcher's own
list of children therefore proves that a job left nothing behind, and /proc is never scanned.
"""

import contextlib
import ctypes
import os
import sys
from collections.abc import Collection, Iterator
from typing import Final

from kuntur.launch import marks
from kuntur.launch.tracker import Exit, Reading, Tree

_PR_SET_CHILD_SUBREAPER: Final = 36
_TICKS: Final = os.sysconf("SC_CLK_TCK")
_READ_SIZE: Final = 32768
# Proportional sizes cost a walk of the page tables. They are read only when pages counted twice
# could make up more than this part of the total.
_SHARING_TOLERANCE: Final = 0.05


def is_available() -> bool:
    return sys.platform == "linux" and os.path.exists(f"/proc/self/task/{os.getpid()}/children")


class ProcTracker:
    def __init__(self, family: int) -> None:
        libc = ctypes.CDLL(None, use_errno=True)
        if libc.prctl(_PR_SET_CHILD_SUBREAPER, *map(ctypes.c_ulong, (1, 0, 0, 0))):
            raise OSError(ctypes.get_errno(), "cannot become a subreaper")
        self._stamp = marks.LimitStamp(family)
        self._pid = os.getpid()
        self._children = os.open(f"/proc/self/task/{self._pid}/children", os.O_RDONLY)
        self._trees: dict[int, Tree] = {}  # By serial.
        self._mains: dict[int, Tree] = {}  # By pid.
        self._orphans: dict[int, Tree] = {}
        # Orphans that have shed every mark, each with the newest job that could have made it.
        self._strays: dict[int, int] = {}
        self._newest = 0

    def prepare(self, tree: Tree) -> None:
        self._newest = tree.serial
        self._stamp.set_serial(tree.serial)

    def add(self, tree: Tree) -> None:
        self._trees[tree.serial] = self._mains[tree.pid] = tree

    def remove(self, tree: Tree) -> None:
        del self._trees[tree.serial]

    def reap(self) -> Iterator[Exit]:
        # Look before reaping: an orphan's marks say whose CPU time it brings, and go with it.
        with contextlib.suppress(ChildProcessError):
            while dead := os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT):
                pid = dead.si_pid
                tree = self._mains.pop(pid, None)
                if tree is None:
                    tree = self._orphans.pop(pid, None) or self._identify(pid)
                    self._strays.pop(pid, None)
                yield Exit(tree, *os.wait4(pid, 0))

    def members(self, trees: Collection[Tree]) -> dict[Tree, list[int]]:
        self._adopt()
        found = {tree: [tree.pid] for tree in trees if tree.main_alive}
        if self._strays:
            self._assign_strays(trees)
        for pid, tree in self._orphans.items():
            if tree in trees:
                found.setdefault(tree, []).append(pid)
        for pids in found.values():
            for pid in pids:  # The list grows as it is walked.
                pids.extend(_children_of(pid))
        return found

    def measure(self, pids: Collection[int]) -> Reading:
        user = system = mapped = 0
        sizes: dict[int, int] = {}
        for pid in pids:
            # The name can hold anything, so count fields from its closing bracket.
            if fields := _read(f"/proc/{pid}/stat").rpartition(b")")[2].split():
                user += int(fields[11]) + int(fields[13])
                system += int(fields[12]) + int(fields[14])
            status = _read(f"/proc/{pid}/status")
            sizes[pid] = _size(status, b"\nRssAnon:") + _size(status, b"\nRssShmem:")
            mapped += _size(status, b"\nRssFile:")
        memory = sum(sizes.values())
        if memory - max(sizes.values(), default=0) > memory * _SHARING_TOLERANCE:
            memory = sum(_proportional_size(pid) or size for pid, size in sizes.items())
        return Reading(user / _TICKS, system / _TICKS, memory, mapped)

    def _adopt(self) -> None:
        os.lseek(self._children, 0, os.SEEK_SET)
        children = _read_all(self._children).split()
        if len(children) == len(self._mains) + len(self._orphans) + len(self._strays):
            return
        for pid in map(int, children):
            if pid in self._mains or pid in self._orphans or pid in self._strays:
                continue
            if tree := self._identify(pid):
                self._orphans[pid] = tree
            else:
                self._strays[pid] = self._newest

    def _identify(self, pid: int) -> Tree | None:
        if (mark := marks.from_limits(pid)) and mark.launcher == self._pid:
            return self._trees.get(mark.serial)
        with contextlib.suppress(OSError):
            session = os.getsid(pid)
            return next((tree for tree in self._trees.values() if tree.pid == session), None)
        return None

    def _assign_strays(self, trees: Collection[Tree]) -> None:
        """A stray goes with the last to end of the jobs that could have started it."""
        if ending := next((tree for tree in trees if not tree.main_alive), None):
            for pid, newest in list(self._strays.items()):
                if all(tree.serial > newest for tree in self._mains.values()):
                    del self._strays[pid]
                    self._orphans[pid] = ending


def _children_of(pid: int) -> list[int]:
    try:
        threads = os.listdir(f"/proc/{pid}/task")
    except OSError:
        return []
    return [
        int(child)
        for thread in threads
        for child in _read(f"/proc/{pid}/task/{thread}/children").split()
    ]


def _proportional_size(pid: int) -> int:
    rollup = _read(f"/proc/{pid}/smaps_rollup")
    return _size(rollup, b"\nPss_Anon:") + _size(rollup, b"\nPss_Shmem:")


def _size(table: bytes, label: bytes) -> int:
    rest = table.partition(label)[2]
    return int(rest.split(None, 1)[0]) * 1024 if rest else 0


def _read(path: str) -> bytes:
    """A file of /proc, which is empty if its process has gone."""
    try:
        file = os.open(path, os.O_RDONLY)
    except OSError:
        return b""
    try:
        return _read_all(file)
    except OSError:
        return b""
    finally:
        os.close(file)


def _read_all(file: int) -> bytes:
    content = b""
    while chunk := os.read(file, _READ_SIZE):
        content += chunk
    return content
