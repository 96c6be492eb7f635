"""What the server keeps for the page, and the port on loopback that serves it without TLS."""

import asyncio
import logging
import time
from typing import Final

from kuntur.client.remote import Endpoint
from kuntur.errors import KunturError
from kuntur.server.access import Access
from kuntur.server.doorway import Doorway
from kuntur.server.engine import Engine
from kuntur.server.lifetime import Lifetime
from kuntur.server.port import bind
from kuntur.server.web.failures import Failures
from kuntur.server.web.series import Recorder, take_sample
from kuntur.server.web.sessions import Sessions

log = logging.getLogger(__name__)

LOOPBACK: Final = "127.0.0.1"
_FACT: Final = "page"
# Where a sample is costly, the pause after it is this many times as long as it took.
_RESTRAINT: Final = 30


class Page:
    def __init__(
        self, engine: Engine, access: Access, doorway: Doorway, lifetime: Lifetime
    ) -> None:
        self._engine = engine
        self._doorway = doorway
        self._lifetime = lifetime
        self.sessions = Sessions(engine, access)
        self.recorder = Recorder()
        self.failures = Failures(engine)
        # It is kept, so that an open page finds the server again after a restart.
        self._port: int = engine.stored_facts.get(_FACT, {}).get("port", 0)
        self._accepting: asyncio.Task[None] | None = None

    def open(self, port: int | None = None) -> str:
        """Returns the origin. With no port, it is the last one if that is free, else any."""
        if not self._accepting or port not in (None, self._port):
            try:
                self._listen(self._port if port is None else port)
            except KunturError as error:
                if port is not None:
                    raise KunturError(error.problem, fix="name a free port above 1023") from error
                self._listen(0)
        return f"http://{LOOPBACK}:{self._port}"

    def _listen(self, port: int) -> None:
        listener = bind(Endpoint(LOOPBACK, port))
        self._close()
        self._port = listener.getsockname()[1]
        self._accepting = self._doorway.open(listener)
        self._engine.core.ledger.keep(_FACT, "port", self._port)

    def close_if_unused(self) -> None:
        if not self.sessions.uses_loopback:
            self._close()

    def _close(self) -> None:
        if self._accepting:
            self._accepting.cancel()
        self._accepting = None

    async def run(self) -> None:
        """Until it is cancelled."""
        try:
            while True:
                began = time.thread_time()
                try:
                    await self._tend()
                except Exception:
                    log.exception("the page's figures were not taken")
                await asyncio.sleep(max(Recorder.STEP, _RESTRAINT * (time.thread_time() - began)))
        finally:
            self._close()

    async def _tend(self) -> None:
        self.sessions.expire()
        self.close_if_unused()
        if self.sessions.is_expecting:
            self._lifetime.note_request()
        elif self.sessions.uses_loopback and self._port and not self._accepting:
            try:
                self._listen(self._port)
            except KunturError as error:
                log.debug("%s", error)
        self.recorder.add(self._engine.clock.now(), await take_sample(self._engine.reading()))
