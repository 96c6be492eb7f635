"""Connections to a pool on this host that stay open between a program's requests.

A remote pool gets a new one each time: its handshake is what shows that the server is not frozen.
"""

import os
import select
import time
import weakref
from typing import Final

from kuntur.client.address import Address
from kuntur.client.http import body_of, connect_to, cut_off, encode

# The server closes a connection that has been idle for twice as long.
KEPT_SECONDS = 5.0
_MOST_KEPT: Final = 8
_HEAD: Final = (
    b"POST %b HTTP/1.0\r\nHost: kuntur\r\nConnection: keep-alive\r\n"
    b"Content-Type: application/json\r\nContent-Length: %d\r\n\r\n"
)


class _Line:
    def __init__(self, address: Address) -> None:
        self.connection = connect_to(address)
        self.replies = self.connection.makefile("rb")
        self.answered_at = 0.0
        # A forked child must not read its parent's answers, and the server knows who connected.
        self._holder = os.getpid(), os.geteuid()
        self._poll = select.poll()
        self._poll.register(self.connection, select.POLLIN)

    @property
    def is_usable(self) -> bool:
        return (
            time.monotonic() <= self.answered_at + KEPT_SECONDS
            and self._holder == (os.getpid(), os.geteuid())
            # Nothing is due on it, so it is readable only if the server has closed it.
            and not self._poll.poll(0)
        )

    def close(self) -> None:
        self.replies.close()
        self.connection.close()


class KeptConnections:
    """Threads may share it: each request has a connection to itself."""

    def __init__(self, address: Address) -> None:
        self._address = address
        self._idle: list[_Line] = []
        weakref.finalize(self, _close, self._idle)

    def __reduce__(self) -> tuple[type["KeptConnections"], tuple[Address]]:
        """A job's handle may be copied, or sent to another process, which makes its own."""
        return type(self), (self._address,)

    @property
    def is_open(self) -> bool:
        """The server has answered lately, and has not hung up since."""
        if line := self._take():
            self._idle.append(line)
        return line is not None

    def post(self, path: str, body: object) -> bytes:
        """For an answer that is not a stream."""
        encoded = encode(body)
        line = self._take() or _Line(self._address)
        answered = False
        try:
            line.connection.sendall(_HEAD % (path.encode(), len(encoded)) + encoded)
            answer = body_of(line.replies).read()
            answered = True
        except OSError as error:
            raise cut_off(self._address) from error
        finally:
            # After anything else, such as Ctrl-C, an answer may still be on its way.
            if answered and len(self._idle) < _MOST_KEPT:
                line.answered_at = time.monotonic()
                self._idle.append(line)
            else:
                line.close()
        return answer

    def _take(self) -> _Line | None:
        try:
            while not (line := self._idle.pop()).is_usable:
                line.close()
        except IndexError:
            return None
        return line


def _close(lines: list[_Line]) -> None:
    for line in lines:
        line.close()
