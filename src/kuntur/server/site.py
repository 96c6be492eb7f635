"""The pool's folder: fit to hold a store, with room, and with a socket that only its owner has."""

import os
import shutil
import socket
from pathlib import Path
from typing import Final

from kuntur.client.address import short_path
from kuntur.errors import KunturError
from kuntur.launch.mounts import Mount, read_mounts
from kuntur.store.sqlite import disk_full

# New work is refused while there is still room to record the ends of the jobs that run.
RESERVED_BYTES: Final = 4 * 2**20
_NETWORK_TYPES: Final = frozenset(
    {b"nfs", b"nfs4", b"cifs", b"smb3", b"smbfs", b"afs", b"ceph", b"lustre", b"gpfs", b"beegfs"}
    | {b"panfs", b"wekafs", b"fuse.sshfs", b"fuse.glusterfs", b"fuse.ceph-fuse", b"fuse.rclone"}
)


def refuse_network_disk(home: Path, mounts: list[Mount] | None = None) -> None:
    """SQLite's locks and shared memory are not safe there."""
    path = os.fsencode(home.resolve()) + b"/"
    above = [m for m in mounts or read_mounts() if path.startswith(m.point.rstrip(b"/") + b"/")]
    nearest = max(reversed(above), key=lambda mount: len(mount.point), default=None)
    if nearest and nearest.type in _NETWORK_TYPES:
        raise KunturError(
            f"{home} is on a network file system ({nearest.type.decode()}), "
            "where the pool's store could be damaged",
            fix='keep it on a local disk: export KUNTUR_HOME="/var/tmp/kuntur-$USER"',
        )


def refuse_full_disk(home: Path) -> None:
    if shutil.disk_usage(home).free < RESERVED_BYTES:
        raise disk_full(home)


def listen(path: Path) -> socket.socket:
    """The caller holds the pid file, so a socket that is there already is a dead server's."""
    listener = socket.socket(socket.AF_UNIX)
    try:
        path.unlink(missing_ok=True)
        with short_path(path) as name:
            listener.bind(name)
        # Nobody can connect before `listen`.
        path.chmod(0o600)
    except OSError as error:
        listener.close()
        raise KunturError(
            f"cannot make the socket {path}: {error.strerror}",
            fix="set KUNTUR_HOME to a folder of your own on a local disk that has room",
        ) from error
    return listener
