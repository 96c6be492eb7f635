"""Connections to a pool on this host that stay open between a program's requests.

A remote pool gets a new one each time: its handshake is what shows that the server is not frozen.
"""

import os
import select
import socket
import time
import weakref
from typing import Final, NamedTuple

from kuntur.client.address import Address
from kuntur.client.http import body_of, connect_to, cut_off, encode

# The server closes a connection that has been idle for twice as long.
KEPT_SECONDS = 5.0
_MOST_KEPT: Final = 8
_HEAD: Final = (
    b"POST %b HTTP/1.0\r\nHost: kuntur\r\nConnection: keep-alive\r\n"
    b"Content-Type: application/json\r\nContent-Length: %d\r\n\r\n"
)


class _Idle(NamedTuple):
    connection: socket.socket
    since: float
    # A forked child must not read its parent's answers, and the server knows us by who connected.
    holder: tuple[int, int]

    @property
    def is_usable(self) -> bool:
        if time.monotonic() > self.since + KEPT_SECONDS or self.holder != _holder():
            return False
        # Nothing is due on it, so it is readable only if the server has closed it.
        poll = select.poll()
        poll.register(self.connection, select.POLLIN)
        return not poll.poll(0)


class KeptConnections:
    """Threads may share it: each request has a connection to itself."""

    def __init__(self, address: Address) -> None:
        self._address = address
        self._idle: list[_Idle] = []
        weakref.finalize(self, _close, self._idle)

    @property
    def is_open(self) -> bool:
        """The server has answered lately, and has not hung up since."""
        if idle := self._take():
            self._idle.append(idle)
        return idle is not None

    def post(self, path: str, body: object) -> bytes:
        """For an answer that is not a stream."""
        encoded = encode(body)
        idle = self._take()
        connection = idle.connection if idle else connect_to(self._address)
        answered = False
        try:
            connection.sendall(_HEAD % (path.encode(), len(encoded)) + encoded)
            with connection.makefile("rb") as reply:
                answer = body_of(reply).read()
            answered = True
        except OSError as error:
            raise cut_off(self._address) from error
        finally:
            # After anything else, such as Ctrl-C, an answer may still be on its way.
            if answered and len(self._idle) < _MOST_KEPT:
                self._idle.append(_Idle(connection, time.monotonic(), _holder()))
            else:
                connection.close()
        return answer

    def _take(self) -> _Idle | None:
        try:
            while not (idle := self._idle.pop()).is_usable:
                idle.connection.close()
        except IndexError:
            return None
        return idle


def _holder() -> tuple[int, int]:
    return os.getpid(), os.geteuid()


def _close(idle: list[_Idle]) -> None:
    for each in idle:
        each.connection.close()
