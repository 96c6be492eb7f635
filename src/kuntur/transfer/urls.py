"""Inputs and outputs at URLs, which the machine reads and writes by itself. It blocks."""

import errno
import http.client
import os
import urllib.error
import urllib.request
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import quote, unquote, urlsplit, urlunsplit

from kuntur.model.transfer import CHUNK_BYTES, Item
from kuntur.submit.values import url_scheme
from kuntur.transfer.pack import Packer
from kuntur.transfer.records import End, Failure, File, Record, Sum
from kuntur.transfer.trouble import trouble_with

SILENCE_SECONDS = 120.0


def local_path(url: str) -> str:
    """The path of a file:// URL. As in HTCondor, it is taken as written."""
    return "/" + url.partition("://")[2].partition("/")[2]


def public(url: str) -> str:
    """The URL without its password and its query, which often holds a signature."""
    if url_scheme(url) == "file":
        return url
    scheme, _, rest = url.partition("://")
    host, slash, path = rest.partition("?")[0].partition("/")
    return f"{scheme}://{host.rpartition('@')[2]}{slash}{path}"


def fetch(item: Item) -> Iterator[Record]:
    if url_scheme(item.source) == "file":
        yield from Packer("/", [Item(local_path(item.source), item.name, item.role)]).records()
        return
    try:
        if not item.name:
            raise OSError(errno.EISDIR, "the URL does not end in a file name")
        with _exchange(item.source) as response:
            yield File(os.fsencode(item.name), 0o644, item.role)
            checksum = 0
            # Whatever has come, so that a slow server cannot keep a cancelled fetch waiting.
            while data := response.read1(CHUNK_BYTES):
                checksum = zlib.crc32(data, checksum)
                yield data
            if response.length:
                raise OSError(errno.ECONNRESET, "the server closed the connection early")
            yield Sum(checksum)
    except (OSError, ValueError) as error:
        yield Failure(trouble_with(public(item.source), "fetched", error))
    yield End()


def put(url: str, path: str) -> None:
    """Raises OSError or ValueError."""
    with open(path, "rb") as file:
        size = os.fstat(file.fileno()).st_size
        # Or urllib would call it a form.
        headers = {"Content-Length": str(size), "Content-Type": "application/octet-stream"}
        with _exchange(url, method="PUT", data=file, headers=headers):
            pass


@contextmanager
def _exchange(url: str, **details: Any) -> Iterator[http.client.HTTPResponse]:
    if url_scheme(url) not in ("http", "https"):
        raise OSError(errno.EPROTONOSUPPORT, "only file://, http:// and https:// are supported")
    parts = urlsplit(url)
    # People write spaces and accents as they are; what is escaped already stays so.
    path, query = (quote(text, safe="%/:?=&@+,;~!$'()*[]") for text in (parts.path, parts.query))
    plain = urlunsplit((parts.scheme, parts.netloc.rpartition("@")[2], path, query, ""))
    passwords = urllib.request.HTTPPasswordMgrWithPriorAuth()
    if parts.username:
        user, password = unquote(parts.username), unquote(parts.password or "")
        passwords.add_password(None, plain, user, password, is_authenticated=True)
    opener = urllib.request.build_opener(urllib.request.HTTPBasicAuthHandler(passwords))
    try:
        with opener.open(urllib.request.Request(plain, **details), None, SILENCE_SECONDS) as reply:
            yield reply
    except urllib.error.HTTPError as error:
        error.close()
        number = {401: errno.EACCES, 403: errno.EACCES, 404: errno.ENOENT}.get(error.code)
        raise OSError(number, f"the server answered {error.code} {error.reason}") from error
    except urllib.error.URLError as error:
        raise error.reason if isinstance(error.reason, OSError) else OSError(error.reason) from None
    except http.client.HTTPException as error:
        raise OSError(errno.EPROTO, f"the server's answer is broken: {error!r}") from error
