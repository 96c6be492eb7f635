"""How a job's program is to be started, from its ad."""

import posixpath

from kuntur.classad.ad import Ad
from kuntur.classad.values import to_bytes
from kuntur.launch.protocol import Limits, Scratch, Start
from kuntur.model.jobs import Share
from kuntur.submit.arguments import arguments_of
from kuntur.worker.commands import Files
from kuntur.worker.job import text_of
from kuntur.worker.machine import Machine


def files_in_place(job: Ad) -> Files:
    return Files(text_of(job, "Cmd"), text_of(job, "In"), text_of(job, "Out"), text_of(job, "Err"))


def limits_for(share: Share, machine: Machine, *, memory_asked: bool) -> Limits | None:
    """On a personal pool, most jobs have none, and so cost no cgroup."""
    memory = cpus = None
    if machine.limits_memory and (memory_asked or not machine.personal):
        memory = share.given.get("Memory", 0) * 2**20 or None
    capped = machine.cpu_limit == "hard"
    if capped or (machine.cpu_limit == "share" and (memory or not machine.personal)):
        cpus = share.given.get("Cpus") or None
    return Limits(memory, cpus, capped) if memory or cpus else None


def invocation(
    name: str, job: Ad, files: Files, cwd: bytes, scratch: Scratch, env: dict[bytes, bytes]
) -> Start:
    """Raises KunturError if an edit left the job's arguments malformed."""
    executable = to_bytes(files.executable)
    # With a folder before it, an interpreter cannot take a script's name for an option.
    whole = posixpath.join(cwd, executable) if executable[:1] not in (b"/", b"") else executable
    argv = [whole, *map(to_bytes, arguments_of(job))]
    streams = _stream(files.stdin), _stream(files.stdout), _stream(files.stderr)
    return Start(name, executable, argv, env, cwd, *streams, files.append, scratch)


def _stream(path: str | None) -> bytes | None:
    return to_bytes(path) if path and path != "/dev/null" else None
