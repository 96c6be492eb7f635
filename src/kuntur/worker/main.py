"""The worker's process: its folder, its pid file, its log and its signals."""

import asyncio
import functools
import gc
import logging
import os
import pwd
import signal
from collections.abc import Mapping

import uvloop

from kuntur.client.address import Address, find_pool
from kuntur.client.home import make_home, pool_home
from kuntur.client.pidfile import claim
from kuntur.config.load import load_config
from kuntur.model.worker_link import Reconfig
from kuntur.worker.commands import ShutDown
from kuntur.worker.folder import Folder
from kuntur.worker.machine import machine_name
from kuntur.worker.shell import Role, Shell

log = logging.getLogger(__name__)


def run(environ: Mapping[str, str], *, personal: bool) -> None:
    """Be a worker until told to leave. Raises KunturError if it cannot."""
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")
    address, home = find_pool(environ), pool_home(environ)
    read_config = functools.partial(load_config, home, environ, "WORKER")
    config = read_config()
    name = machine_name(config)
    make_home(home)
    if personal or not config.is_set("STARTD_NAME"):
        claim(home / "worker.pid", "a worker")
    folder = Folder(home / "workers" / name, name)
    role = _role(address, personal=personal)
    shell = Shell(address, folder, read_config, environ, role)
    for notice in config.notices:
        log.warning("%s", notice)
    for offer in shell.worker.machine.offers:
        amounts = ", ".join(f"{key} {value}" for key, value in offer.spec.resources.items())
        log.info("%s offers %s to %s", offer.spec.name, amounts, address)
    # What was imported lives as long as the process, and need not be searched for garbage.
    gc.freeze()
    uvloop.run(_serve(shell))


def _role(address: Address, *, personal: bool) -> Role:
    if personal or os.geteuid() != 0:
        return Role(personal)
    # In a pool that only root can enter, root's jobs run as they do on its personal worker.
    status = address.home.stat() if address.home else None
    private = status is not None and status.st_uid == 0 and not status.st_mode & 0o077
    return Role(switches_user=True, own_user=pwd.getpwuid(0).pw_name if private else "")


async def _serve(shell: Shell) -> None:
    loop = asyncio.get_running_loop()
    asked = False

    def shut_down() -> None:
        nonlocal asked
        shell.feed([ShutDown(fast=asked)])
        asked = True

    loop.add_signal_handler(signal.SIGTERM, shut_down)
    loop.add_signal_handler(signal.SIGINT, shut_down)
    loop.add_signal_handler(signal.SIGQUIT, shell.feed, [ShutDown(fast=True)])
    loop.add_signal_handler(signal.SIGHUP, shell.feed, [Reconfig()])
    await shell.run()
