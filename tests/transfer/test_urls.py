import errno
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from kuntur.classad.ad import Ad
from kuntur.transfer import plan, urls
from kuntur.transfer.places import sandbox_placer
from kuntur.transfer.unpack import Unpacker


class Site(BaseHTTPRequestHandler):
    def do_GET(self):
        path = self.path.partition("?")[0]
        body = f"{self.path} {self.headers['Authorization']}".encode()
        self.send_response({"/moved": 302, "/absent": 404}.get(path, 200))
        self.send_header("Location", "/data")
        self.send_header("Content-Length", str(len(body) + (path == "/short")))
        self.end_headers()
        self.wfile.write(body)

    def do_PUT(self):
        self.server.received = self.path, self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(201 if self.headers["Content-Type"].endswith("octet-stream") else 415)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def site(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Site) as server:
        server.host = f"127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def fetch(url, folder):
    [item] = plan.urls_of(Ad({"TransferInput": url}))
    unpacker = Unpacker(sandbox_placer(str(folder)), "")
    for record in urls.fetch(item):
        unpacker.take(record)
    return unpacker.trouble, {path.name: path.read_text() for path in folder.iterdir()}


@pytest.mark.parametrize(
    ("url", "files"),
    [
        ("http://{}/a/data?v=1", {"data": "/a/data?v=1 None"}),
        ("HTTP://{}/moved", {"moved": "/data None"}),
        ("http://{}/é x", {"é x": "/%C3%A9%20x None"}),
        ("http://ana:pw@{}/data", {"data": "/data Basic YW5hOnB3"}),
    ],
)
def test_an_input_is_named_for_the_end_of_its_url(site, tmp_path, url, files):
    assert fetch(url.format(site.host), tmp_path) == (None, files)


@pytest.mark.parametrize(
    ("path", "number"), [("absent", errno.ENOENT), ("short", errno.ECONNRESET), ("", errno.EISDIR)]
)
def test_a_failed_fetch_leaves_no_file_and_tells_no_secret(site, tmp_path, path, number):
    trouble, files = fetch(f"http://ana:secret@{site.host}/{path}?signature=secret", tmp_path)
    assert (trouble.file, trouble.errno, files) == (f"http://{site.host}/{path}", number, {})


def test_an_output_is_put(site, tmp_path):
    (tmp_path / "result").write_text("42")
    urls.put(f"http://{site.host}/r", str(tmp_path / "result"))
    assert site.received == ("/r", b"42")
