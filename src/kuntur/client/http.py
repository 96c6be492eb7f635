"""Blocking HTTP to the server, without the daemons' heavier library."""

import http.client
import socket
from collections.abc import Iterator
from contextlib import contextmanager

import msgspec

from kuntur.client.address import Address, short_path
from kuntur.errors import KunturError
from kuntur.model.api import Problem


class UnreachableError(KunturError):
    """The server is not there, or went away before it had answered."""


class _UnixConnection(http.client.HTTPConnection):
    def __init__(self, address: Address) -> None:
        super().__init__("kuntur")
        self._address = address

    def connect(self) -> None:
        self.sock = socket.socket(socket.AF_UNIX)
        with short_path(self._address.socket) as path:
            self.sock.connect(path)


@contextmanager
def exchange(address: Address, path: str, body: object) -> Iterator[http.client.HTTPResponse]:
    """Post a struct as JSON, or an iterator's chunks as they are, and give the reply to read."""
    kind = "application/octet-stream" if isinstance(body, Iterator) else "application/json"
    try:
        encoded = body if isinstance(body, Iterator) else msgspec.json.encode(body)
    except UnicodeEncodeError as error:
        raise KunturError(
            f"{error.object!a} is not valid UTF-8", fix="rename it, or type it again in UTF-8"
        ) from error
    connection = _UnixConnection(address)
    try:
        connection.request("POST", path, encoded, {"Content-Type": kind})
        response = connection.getresponse()
        if response.status != http.HTTPStatus.OK:
            raise _refusal(response)
        yield response
    except PermissionError as error:
        raise KunturError(
            f"the pool at {address} belongs to another user",
            fix="unset KUNTUR_HOME to use your own pool",
        ) from error
    except (OSError, http.client.HTTPException) as error:
        raise UnreachableError(
            f"the pool at {address} is not running",
            fix="start it with `kuntur up`" if address.home else "ask its administrator",
        ) from error
    finally:
        connection.close()


def _refusal(response: http.client.HTTPResponse) -> KunturError:
    try:
        said = msgspec.json.decode(response.read(), type=Problem)
    except msgspec.DecodeError:
        return KunturError(
            f"the server answered {response.status} {response.reason}",
            fix="see server.log in the pool's folder",
        )
    return KunturError(said.problem, fix=said.fix)
