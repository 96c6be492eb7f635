"""Every route, with the right that it needs. Nothing is served that is not in this table."""

import logging
from collections.abc import Awaitable, Callable
from http import HTTPStatus
from typing import Any, Final, NamedTuple

import msgspec
from aiohttp import web

from kuntur.errors import KunturError
from kuntur.model import agent_link, answers, api, staging, transfer, worker_link
from kuntur.server import changes, explaining, listings, watching
from kuntur.server.access import DeniedError, Right, authorize
from kuntur.server.context import Call, Server
from kuntur.server.transfers import handlers as files

log = logging.getLogger(__name__)

MOST_REQUEST_BYTES: Final = 32 * 2**20


class Route(NamedTuple):
    path: str
    right: Right
    body: type | None  # posted as JSON; bytes for a stream; None for a WebSocket
    handler: Callable[[Call[Any]], Awaitable[Any]]


ROUTES: Final = (
    Route("/v1/info", Right.READ, api.Nothing, changes.info),
    Route("/v1/jobs", Right.READ, api.Query, listings.jobs),
    Route("/v1/history", Right.READ, api.Query, listings.history),
    Route("/v1/slots", Right.READ, api.SlotQuery, listings.slots),
    Route("/v1/progress", Right.READ, api.Watch, watching.watch),
    Route("/v1/why", Right.READ, answers.Question, explaining.why),
    Route("/v1/rows", Right.SUBMIT, staging.Rows, changes.rows),
    Route("/v1/submit", Right.SUBMIT, staging.Submit, changes.submit),
    Route("/v1/act", Right.SUBMIT, api.Act, changes.act),
    Route("/v1/stay", Right.ADMINISTER, api.Nothing, changes.stay),
    Route("/v1/shutdown", Right.ADMINISTER, api.Shutdown, changes.shutdown),
    Route(worker_link.PATH, Right.WORK, None, lambda c: c.server.workers.serve(c.http)),
    Route(agent_link.PATH, Right.SUBMIT, None, lambda c: c.server.agents.serve(c.http, c.caller)),
    Route(transfer.WORKER_PATH, Right.WORK, None, lambda c: c.server.relay.serve_worker(c.http)),
    Route(transfer.AGENT_PATH, Right.SUBMIT, None, lambda c: c.server.relay.serve_agent(c.http)),
    Route(transfer.SPOOL_PATH, Right.SUBMIT, bytes, files.spool_input),
    Route(transfer.RETRIEVE_PATH, Right.SUBMIT, transfer.Retrieve, files.retrieve),
    Route(transfer.PEEK_PATH, Right.SUBMIT, transfer.PeekAt, files.peek),
)


def application(server: Server) -> web.Application:
    app = web.Application(client_max_size=MOST_REQUEST_BYTES)
    for route in ROUTES:
        app.router.add_route("POST" if route.body else "GET", route.path, _handler(server, route))
    return app


def _handler(
    server: Server, route: Route
) -> Callable[[web.Request], Awaitable[web.StreamResponse]]:
    async def handle(request: web.Request) -> web.StreamResponse:
        # A link is open all the time, so it does not show that the pool is in use.
        counted = route.body is not None
        server.lifetime.requests_under_way += counted
        try:
            caller = authorize(request, route.right)
            decoded = None if route.body is bytes else route.body
            body = await _body(request, decoded) if decoded else None
            result = await route.handler(Call(server, caller, body, request))
        except KunturError as error:
            status = HTTPStatus.FORBIDDEN if isinstance(error, DeniedError) else 400
            return _json(api.Problem(error.problem, error.fix), status)
        except ConnectionError:
            # The client left in the middle of its answer, as `| head` does.
            return web.Response(status=HTTPStatus.GONE)
        finally:
            server.lifetime.requests_under_way -= counted
            if counted:
                server.lifetime.note_request()
        return result if isinstance(result, web.StreamResponse) else _json(result)

    return handle


async def _body(request: web.Request, kind: type) -> Any:
    try:
        return msgspec.json.decode(await request.read(), type=kind)
    except web.HTTPRequestEntityTooLarge:
        raise KunturError(
            f"the request is larger than {MOST_REQUEST_BYTES // 2**20} MiB", fix="split it"
        ) from None
    except (msgspec.DecodeError, RecursionError, UnicodeError) as error:
        raise KunturError(
            f"the request is malformed: {error}",
            fix="check that the client is of the server's release",
        ) from None


def _json(body: object, status: int = HTTPStatus.OK) -> web.Response:
    encoded = msgspec.json.encode(body)
    return web.Response(body=encoded, status=status, content_type="application/json")
