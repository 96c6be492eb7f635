"""How long a standby takes to lead, as root: `python -m tests.soak.takeover`."""

import statistics
import tempfile
import time
from pathlib import Path

import click

from tests.soak import faults
from tests.soak.site import running_site
from tests.support.pools import until


def take_over(site, fault):
    """The seconds until the standby answers, and until every worker is with it."""
    leader = site.leader()
    standby, log = site.other(leader), leader.home / "daemon.log"
    waits, began = log.read_text().count("standing by"), time.monotonic()
    with fault(site, leader):
        until(standby.serves, "the standby to take over")
        answers = time.monotonic() - began
        site.await_workers(standby)
        whole = time.monotonic() - began
    until(lambda: log.read_text().count("standing by") > waits, "the old leader to stand by")
    return answers, whole


@click.command()
@click.option("--times", default=5)
def main(times):
    with tempfile.TemporaryDirectory() as folder, running_site(Path(folder), 8, 60) as site:
        for name, fault in faults.OF_LEADER.items():
            columns = zip(*(take_over(site, fault) for _ in range(times)), strict=True)
            for what, seconds in zip(("answers", "has every worker"), columns, strict=True):
                middle, worst = statistics.median(seconds), max(seconds)
                click.echo(f"{name}: {what} after {middle:.1f} s, at worst {worst:.1f} s")


if __name__ == "__main__":
    main()
