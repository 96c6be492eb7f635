"""The jobs, which keep their own record of when and where they ran."""

import random
from dataclasses import dataclass
from pathlib import Path

from tests.support.pools import until

# The lock lasts as long as any process of the attempt. Each run marks its files with a word of its
# own, and spoils its copy of the shared input, which no other job may then be given.
_PROGRAM = """#!/bin/sh
exec 9>>"$WITNESS/$1"
flock --nonblock 9 || echo "$1" >>"$WITNESS/overlaps"
read -r run </proc/sys/kernel/random/uuid
read -r host </proc/sys/kernel/hostname
[ -s "$WITNESS/$1" ] || first=yes
echo "$run $host" >&9
echo "$run"
while [ "$first" ] && [ -e "$WITNESS/$1.stay" ]; do sleep 0.25; done
sleep "$2"
{ echo "$run"; cat "$1.in" shared; } >"$1.result"
echo spoilt 1<>shared
"""
_SUBMIT = """
executable = ../program
arguments = $(name) $(seconds)
environment = WITNESS={witness}
should_transfer_files = YES
transfer_input_files = $(name).in, ../shared
transfer_output_files = $(name).result
output = $(name).out
log = events.log
request_memory = 16
{lines}
queue name, seconds from items
"""
_SHARED_BYTES = 80_000


@dataclass(frozen=True)
class Job:
    id: str
    name: str
    folder: Path

    def file(self, suffix):
        return self.folder / f"{self.name}.{suffix}"


class Load:
    def __init__(self, site, seed):
        self._desk, self._seed = site.desk, seed
        self.witness = site.folder / "witness"
        self.witness.mkdir()
        self.shared = random.Random(seed).randbytes(_SHARED_BYTES)
        (site.desk.work / "shared").write_bytes(self.shared)
        (site.desk.work / "program").write_text(_PROGRAM)
        self.acknowledged = []

    def submit(self, batch, jobs, longest=0.0, *, spool=False, lines=""):
        dice = random.Random(f"{self._seed} {batch}")
        folder, names = self._desk.work / batch, [f"{batch}-{n}" for n in range(jobs)]
        folder.mkdir()
        for name in names:
            # One in fifty is large enough for a fault to find it on its way.
            size = dice.randrange(2**22 if dice.random() < 0.02 else 2**12)
            (folder / f"{name}.in").write_bytes(dice.randbytes(size))
        items = (f"{name} {dice.uniform(0, longest):.2f}\n" for name in names)
        (folder / "items").write_text("".join(items))
        text = _SUBMIT.format(witness=self.witness, lines=lines)
        (folder / "job.sub").write_text(text)
        flags = ["--spool"] * spool
        cluster = self._desk.json_in(folder, "submit", *flags, "job.sub")["cluster"]
        made = [Job(f"{cluster}.{n}", name, folder) for n, name in enumerate(names)]
        self.acknowledged += made
        return made

    def place_canary(self, batch, machine):
        """A job whose first run is on that machine, and lasts until it is let go."""
        (self.witness / f"{batch}-0.stay").touch()
        lines = f'priority = 1\nrequirements = MY.NumJobStarts > 0 || Machine == "{machine}"'
        [canary] = self.submit(batch, 1, lines=lines)
        until(lambda: self.runs(canary), f"{canary.name} to start")
        return canary

    def let_go(self, canary):
        (self.witness / f"{canary.name}.stay").unlink()

    def runs(self, job):
        """Each is its word and its machine."""
        record = self.witness / job.name
        return [line.split() for line in record.read_text().splitlines()] if record.exists() else []

    def overlaps(self):
        record = self.witness / "overlaps"
        return record.read_text().split() if record.exists() else []
