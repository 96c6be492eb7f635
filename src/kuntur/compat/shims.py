"""`kuntur shims`: the condor_* commands, as small scripts that run this Python."""

import os
import shlex
import sys
from pathlib import Path

import click

from kuntur.cli import options
from kuntur.cli.terminal import hint, safe, show, show_json
from kuntur.compat.commands import COMMANDS
from kuntur.errors import KunturError
from kuntur.model import wording

_HEAD = b"#!/bin/sh\n# Written by `kuntur shims`.\n"


@click.command()
@click.argument("folder", metavar="DIR", type=click.Path(file_okay=False, path_type=Path))
@options.as_json
def shims(folder: Path, as_json: bool) -> None:
    """Write condor_submit, condor_q and their kin into DIR. Put DIR on PATH to use them."""
    folder = folder.absolute()
    write_shims(folder)
    if as_json:
        show_json({"folder": str(folder), "commands": list(COMMANDS)})
        return
    show([safe(f"Wrote {wording.count(len(COMMANDS), 'command')} to {folder}")])
    if str(folder) not in os.get_exec_path():
        hint(f'To use them: export PATH={shlex.quote(str(folder))}:"$PATH"')


def write_shims(folder: Path) -> None:
    for path in (folder / name for name in COMMANDS):
        if os.path.lexists(path) and not _is_shim(path):
            raise KunturError(
                f"{path} is not one of Kuntur's commands, so nothing was written",
                fix="choose a folder that holds no HTCondor",
            )
    folder.mkdir(parents=True, exist_ok=True)
    python = shlex.quote(sys.executable)
    for name in COMMANDS:
        # Replaced in one step, because a workflow may be running the old one just now.
        draft = folder / f".{name}.{os.getpid()}"
        draft.write_bytes(_HEAD + os.fsencode(f'exec {python} -P -m kuntur.compat {name} "$@"\n'))
        draft.chmod(0o755)
        draft.replace(folder / name)


def _is_shim(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(_HEAD)) == _HEAD
