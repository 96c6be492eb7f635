"""`python -m kuntur.agent`: serve this user's jobs in the pool that the environment names."""

import logging
import os
import sys

import uvloop

from kuntur.agent.daemon import Agent
from kuntur.client.address import find_pool
from kuntur.client.home import host_name, pool_home
from kuntur.client.pidfile import claim
from kuntur.errors import KunturError


def main() -> int:
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    folder = pool_home(os.environ) / "agents" / f"{os.getuid()}@{host_name()}"
    try:
        address = find_pool(os.environ)
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        claim(folder / "pid", "an agent")
    except (KunturError, OSError) as error:
        print(error, file=sys.stderr)
        return 1
    uvloop.run(Agent(address, folder).run())
    return 0


if __name__ == "__main__":
    # An ordinary exit would wait for a thread that a dead mount has caught.
    os._exit(main())
