"""A real PostgreSQL server in a folder of its own."""

import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from itertools import count
from pathlib import Path

import psycopg
import pytest


class Postgres:
    """It listens on a Unix socket alone, until it is moved."""

    def __init__(self, programs, folder):
        self._programs = programs
        self._folder = folder
        self._numbers = count()
        self._address = ""
        self._within = []
        # PostgreSQL refuses to run as root.
        self._account = {"user": "nobody"} if os.geteuid() == 0 else {}
        if self._account:
            shutil.chown(folder, **self._account)
        self._run("initdb", "--username=kuntur", "--auth=trust", "--no-sync", "--encoding=UTF8")

    def _run(self, program, *arguments):
        command = [self._programs / program, "--pgdata", f"{self._folder}/data", *arguments]
        subprocess.run(
            [*self._within, *command],
            cwd=self._folder,
            check=True,
            stdout=subprocess.DEVNULL,
            **{} if self._within else self._account,
        )

    def move_to(self, namespace, address):
        """Restart it in a network namespace, where it listens on the address too."""
        self.stop()
        with open(f"{self._folder}/data/pg_hba.conf", "a") as rules:
            rules.write("host all all samenet trust\n")
        self._address = address
        self._within = ["nsenter", f"--net={namespace}", "setpriv", "--reuid=nobody"]
        self.start()

    def start(self):
        options = f"-c listen_addresses='{self._address}' -k {self._folder}"
        self._run("pg_ctl", "start", "--wait", "--log", f"{self._folder}/log", "--options", options)

    def stop(self, mode="fast"):
        self._run("pg_ctl", "stop", "--wait", "--mode", mode)

    def url(self, database):
        return f"postgresql://kuntur@/{database}?host={self._folder}"

    def new_database(self):
        name = f"pool{next(self._numbers)}"
        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self.url(name)


@contextmanager
def running_postgres():
    on_path = shutil.which("initdb")
    found = [Path(on_path)] if on_path else sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    if not found:
        pytest.skip("PostgreSQL is not installed")
    with tempfile.TemporaryDirectory(prefix="postgres-", dir="/tmp") as folder:
        server = Postgres(found[-1].parent, folder)
        server.start()
        try:
            yield server
        finally:
            server.stop("immediate")
