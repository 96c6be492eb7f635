import copy
import json
import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import kuntur
from kuntur.client import kept
from kuntur.client.address import UnreachableError, find_pool
from kuntur.errors import KunturError


@pytest.fixture
def dialled(monkeypatch):
    """Every connection that is made."""
    made, connect = [], kept.connect_to

    def noting(address):
        made.append(connection := connect(address))
        return connection

    monkeypatch.setattr(kept, "connect_to", noting)
    return made


@pytest.fixture
def connections(pool):
    pool.kuntur("up")
    return kept.KeptConnections(find_pool({"KUNTUR_HOME": str(pool.home)}))


def server_of(connections):
    return json.loads(connections.post("/v1/info", {}))["pid"]


def test_requests_share_a_connection_until_it_has_been_idle(connections, dialled, monkeypatch):
    monkeypatch.setattr(kept, "KEPT_SECONDS", 3600)
    assert not connections.is_open
    assert server_of(connections) == server_of(connections)
    assert (len(dialled), connections.is_open) == (1, True)
    monkeypatch.setattr(kept, "KEPT_SECONDS", -1)
    server_of(connections)
    assert [connection.fileno() >= 0 for connection in dialled] == [False, True]


def test_each_thread_gets_the_answer_to_its_own_request(connections):
    def ask(number):
        server_of(connections)
        with pytest.raises(KunturError, match=rf"\b{number}\b"):
            connections.post("/v1/why", {"job": f"{number}.0"})

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(ask, range(900, 920)))


def test_an_interrupted_request_leaves_no_answer_for_the_next(connections, dialled, monkeypatch):
    def interrupt(_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr(kept, "body_of", interrupt)
        connections.post("/v1/users", {})
    assert server_of(connections)
    assert len(dialled) == 2


def test_a_forked_child_makes_its_own_connection(pool, connections):
    program = """
import os, sys, kuntur
from kuntur.api.pool import connection_of
connection = connection_of(kuntur.connect(home=sys.argv[1]))
connection.info()
if not os.fork():
    os._exit(connection._kept.is_open)
print(os.wait()[1], connection.info().pid)
"""
    said = subprocess.check_output([sys.executable, "-W", "error", "-c", program, pool.home])
    assert said.split() == [b"0", os.fsencode(str(server_of(connections)))]


def test_a_server_that_has_gone_is_noticed_before_a_request_is_sent(pool, connections):
    first = server_of(connections)
    pool.kuntur("down")
    assert not connections.is_open
    with pytest.raises(UnreachableError, match="is not running"):
        server_of(connections)
    pool.kuntur("up")
    assert server_of(connections) != first


def test_a_handle_can_be_pickled_while_its_connection_is_open(pool, monkeypatch):
    monkeypatch.setenv("KUNTUR_HOME", str(pool.home))
    pool.kuntur("up")
    job = kuntur.connect().submit(["true"], hold=True)
    assert pickle.loads(pickle.dumps(job)).state() == job.state() == "held"
    assert copy.deepcopy(job).remove() == 1
