"""Runs inside the namespaces: a job for each line read, and its first and last moment in reply."""

import fcntl
import json
import os
import socket
import struct
import sys
import time
from typing import Any

_SET_INTERFACE_FLAGS, _UP = 0x8914, 1
_POLL = 0.02


class _UnfinishedError(Exception):
    pass


def _refuse_to_wait(jobs: dict[int, dict[str, int]]) -> None:
    if not all(job["completed"] for job in jobs.values()):
        raise _UnfinishedError


def _wait_closely(client: Any, job: int) -> None:
    """Its own wait looks once a second, which would round its time up to whole seconds."""
    while True:
        try:
            client.connection.wait_for_jobs([job], _refuse_to_wait)
        except _UnfinishedError:
            time.sleep(_POLL)
        else:
            return


def main(cores: int) -> None:
    # HyperQueue prints too, so the replies keep the standard output to themselves.
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    os.environ["TQDM_DISABLE"] = "1"
    from hyperqueue import Job
    from hyperqueue.cluster import LocalCluster, WorkerConfig

    with socket.socket() as handle:
        fcntl.ioctl(handle, _SET_INTERFACE_FLAGS, struct.pack("16sH22x", b"lo", _UP))
    socket.sethostname("localhost")  # Its parts find each other by the machine's name.
    with LocalCluster(os.getcwd(), WorkerConfig(cores)) as cluster:
        client = cluster.client()
        for command, tasks, output in map(json.loads, sys.stdin):
            job = Job()
            for _ in range(tasks):
                job.program(command, stdout=output, stderr=None)
            submitted_at = time.time()
            submitted = client.submit(job)
            if tasks > 1:  # A single task's start is being timed, which looking would disturb.
                _wait_closely(client, submitted.id)
            client.wait_for_jobs([submitted])
            print(json.dumps([submitted_at, time.time()]), file=replies, flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]))
