"""What is done to a site. Each fault lasts for its block, and is then mended."""

import signal
from contextlib import contextmanager

from tests.support.pools import is_alive, until


@contextmanager
def killed(site, host):
    host.end()
    try:
        yield
    finally:
        host.start()


@contextmanager
def frozen(site, host):
    host.send(signal.SIGSTOP)
    try:
        yield
    finally:
        host.send(signal.SIGCONT)


def cut_off(site, host):
    return site.network.cut_off(host.name)


@contextmanager
def crashed(site, postgres):
    postgres.stop("immediate")
    try:
        yield
    finally:
        postgres.start()


@contextmanager
def without_agent(site, host):
    [agent] = [each for each in host.namespace.orphans() if "kuntur.agent" in each.cmdline()]
    agent.kill()
    until(lambda: not is_alive(agent.pid), "the agent to die")
    yield
    host.kuntur("q")


OF_LEADER = {"kill": killed, "freeze": frozen, "cut": cut_off}
