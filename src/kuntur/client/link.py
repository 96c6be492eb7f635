"""The WebSocket that a worker or an agent keeps open to the server."""

import asyncio
import logging
import random
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Any, Generic, Protocol, TypeVar

import aiohttp
import msgspec

from kuntur.client.address import Address, short_path
from kuntur.model.worker_link import MOST_FRAME_BYTES

log = logging.getLogger(__name__)

Incoming = TypeVar("Incoming")

_FIRST_PAUSE = 0.02
_LONGEST_PAUSE = 2.0
_MOST_MESSAGES_IN_FRAME = 256
# The server reads no host name from a request on its Unix socket.
ORIGIN = "http://kuntur"


@asynccontextmanager
async def dial(
    address: Address, path: str, most_frame_bytes: int
) -> AsyncIterator["aiohttp.ClientWebSocketResponse[Any]"]:
    """Every connection from a daemon to the server is opened here."""
    with short_path(address.socket) as socket_path:
        async with (
            aiohttp.ClientSession(connector=aiohttp.UnixConnector(socket_path)) as session,
            session.ws_connect(ORIGIN + path, max_msg_size=most_frame_bytes) as socket,
        ):
            yield socket


class _Socket(Protocol):
    async def send_bytes(self, data: bytes, /) -> None: ...


class Outbox:
    """Messages for one socket. All that gather during a turn of the loop leave as one frame."""

    def __init__(self) -> None:
        self._messages: list[object] = []
        self._filled = asyncio.Event()

    def put(self, message: object) -> None:
        self._messages.append(message)
        self._filled.set()

    def __len__(self) -> int:
        return len(self._messages)

    async def flush(self, socket: _Socket) -> None:
        while self._messages:
            frame = self._messages[:_MOST_MESSAGES_IN_FRAME]
            del self._messages[:_MOST_MESSAGES_IN_FRAME]
            await socket.send_bytes(msgspec.msgpack.encode(frame))

    async def pump(self, socket: _Socket) -> None:
        """Send until the socket closes, which its reader notices too."""
        try:
            while True:
                await self._filled.wait()
                self._filled.clear()
                await self.flush(socket)
        except ConnectionError:
            return


class Link(Generic[Incoming]):
    """Connects again whenever it breaks. What is sent meanwhile is dropped: the hello makes up."""

    def __init__(
        self,
        address: Address,
        path: str,
        incoming: Any,
        *,
        hello: Callable[[], object],
        receive: Callable[[list[Incoming]], None],
        lost: Callable[[], None] = lambda: None,
    ) -> None:
        self._address = address
        self._path = path
        self._decoder = msgspec.msgpack.Decoder(list[incoming])
        self._hello = hello
        self._receive = receive
        self._lost = lost
        self._open: tuple[aiohttp.ClientWebSocketResponse[Any], Outbox] | None = None

    def send(self, message: object) -> None:
        if self._open:
            self._open[1].put(message)

    async def flush(self) -> None:
        if self._open:
            socket, outbox = self._open
            await outbox.flush(socket)

    async def run(self) -> None:
        """Runs until it is cancelled."""
        pause = _FIRST_PAUSE
        while True:
            if await self._converse():
                pause = _FIRST_PAUSE
            # With jitter, so that a restarted server does not meet every worker at once.
            await asyncio.sleep(pause * random.uniform(0.5, 1.0))
            pause = min(pause * 1.5, _LONGEST_PAUSE)

    async def _converse(self) -> bool:
        """One connection, to its end. Returns whether the server said anything."""
        heard = False
        try:
            async with dial(self._address, self._path, MOST_FRAME_BYTES) as socket:
                outbox = Outbox()
                self._open = socket, outbox
                outbox.put(self._hello())
                pump = asyncio.create_task(outbox.pump(socket))
                try:
                    async for frame in socket:
                        if frame.type is not aiohttp.WSMsgType.BINARY:
                            break
                        heard = True
                        self._receive(self._decoder.decode(frame.data))
                finally:
                    pump.cancel()
        except (aiohttp.ClientError, OSError, TimeoutError) as error:
            log.debug("no link to %s: %s", self._address, error)
        finally:
            if self._open:
                self._open = None
                self._lost()
        return heard
