"""`kuntur up`, `down`, `server` and `worker`."""

import os

import click

from kuntur.cli import options
from kuntur.cli.terminal import safe, show, show_json
from kuntur.client.pool import Pool, connect
from kuntur.errors import KunturError
from kuntur.model import wording


@click.command()
@options.as_json
def up(as_json: bool) -> None:
    """Start the personal pool, or whichever part of it has died, and keep it up."""
    pool = _personal_pool("start")
    started = pool.up()
    if as_json:
        show_json({"home": str(pool.address), "started": started})
        return
    if len(started) == 1:
        news = f"Started the {started[0]} of your personal pool"
    else:
        news = "Started your personal pool" if started else "Your personal pool is already up"
    show([safe(f"{news} in {pool.address}")])


@click.command()
@click.option("--fast", is_flag=True, help="Kill running jobs with no time to save their work.")
@options.as_json
def down(fast: bool, as_json: bool) -> None:
    """Stop the personal pool. Its jobs stay in the queue, and go on after `kuntur up`."""
    vacated = _personal_pool("stop").down(fast=fast)
    if as_json:
        show_json({"stopped": vacated is not None, "vacated": vacated or 0})
    elif vacated is None:
        show(["Your personal pool is already down."])
    elif vacated:
        jobs = wording.count(vacated, "running job")
        show([f"Stopped your personal pool. {jobs} will start again after `kuntur up`."])
    else:
        show(["Stopped your personal pool."])


def _personal_pool(verb: str) -> Pool:
    pool = connect()
    if pool.personal is None:
        raise KunturError(
            f"the pool at {pool.address} is not yours to {verb}",
            fix="set KUNTUR_HOME to a folder for a personal pool",
        )
    return pool


@click.command()
@options.database
def server(database: str) -> None:
    """Run the server in the foreground, with its state in KUNTUR_HOME.

    Of several servers on one database, one serves and the others stand by to take over.
    """
    from kuntur.server.main import run

    run(os.environ, database=database)


@click.command()
def worker() -> None:
    """Run a worker in the foreground, which offers this machine to the pool."""
    from kuntur.worker.main import run

    run(os.environ, personal=False)
