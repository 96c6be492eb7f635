"""Who is asking, and whether they may. Every request passes through `authorize`."""

import os
import pwd
import socket
import struct
import sys
from enum import Enum

from aiohttp import web

from kuntur.core.inputs import Caller
from kuntur.errors import KunturError


class Right(Enum):
    READ = "read"
    SUBMIT = "submit"  # and change one's own jobs
    WORK = "work"
    ADMINISTER = "administer"


class DeniedError(KunturError):
    pass


def user_name(uid: int) -> str:
    try:
        return pwd.getpwuid(uid).pw_name
    except KeyError:
        # A container often runs under an id that has no name.
        return f"uid{uid}"


def own_user() -> str:
    return user_name(os.geteuid())


def authorize(request: web.Request, right: Right) -> Caller:
    """The pool belongs to the user who runs it, who has every right. Nobody else has any."""
    connection = request.transport.get_extra_info("socket") if request.transport else None
    if connection is None or _peer_uid(connection) != os.geteuid():
        raise DeniedError(
            f"this pool belongs to {own_user()}, and you may not {right.value} here",
            fix="unset KUNTUR_HOME to use your own pool",
        )
    return Caller(own_user(), admin=True)


def _peer_uid(connection: socket.socket) -> int:
    if sys.platform == "linux":
        credentials = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
    else:
        # LOCAL_PEERCRED of macOS and the BSDs, whose answer also has the uid second.
        credentials = connection.getsockopt(0, 1, 76)
    uid: int = struct.unpack_from("iI", credentials)[1]
    return uid
