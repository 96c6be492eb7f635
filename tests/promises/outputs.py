"""The keys of what a real pool's commands print with `--json`, and its metrics.

What lies deeper is a struct, which the listing of replies has.
"""

import http.client
import ssl
import tempfile
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from tests.support.joining import key_to
from tests.support.pools import real_pool

_FILES = {
    "ok.sub": "executable = /bin/true\nqueue\n",
    "two.sub": "hold = true\nexecutable = /bin/true\nqueue 2\nexecutable = /bin/false\nqueue\n",
    "ok.dag": "JOB a ok.sub NOOP\n",
}
_SESSION = (
    "up --listen 127.0.0.1:0",
    "submit two.sub",
    "why 1",
    "why 1.0",
    "rm 2",
    "run ok.sub",
    "wait 3",
    "submit --check ok.sub",
    "submit ok.dag",
    "token create --role worker",
    "users set alice --factor 2",
    "web",
    "backup copy",
)


def listing():
    with tempfile.TemporaryDirectory() as folder, real_pool(Path(folder)) as pool:
        for name, text in _FILES.items():
            (pool.work / name).write_text(text)
        lines = [line for command in _SESSION for line in _keys(pool, command)]
        return [*lines, *_metrics(pool), *_keys(pool, "down")]


def _keys(pool, command):
    printed = pool.json(*command.split())
    yield from (f"kuntur {command}: {key}" for key in printed)
    for cause in printed.get("causes", ()):
        yield from (f"kuntur {command}: causes[].{key}" for key in cause)


def _metrics(pool):
    key = key_to(pool, "viewer")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    connection = http.client.HTTPSConnection(key["KUNTUR_SERVER"], context=context)
    connection.request("GET", "/metrics", None, {"Authorization": f"Bearer {key['KUNTUR_TOKEN']}"})
    with connection.getresponse() as response:
        text = response.read().decode()
    connection.close()
    for family in text_string_to_metric_families(text):
        if family.name.startswith("kuntur_"):
            for sample in family.samples:
                yield f"{family.type} {sample.name} ({', '.join(sorted(sample.labels))})"
