"""Starting and ending a command's process, which is nearly all of a short command's time."""

import atexit
import gc
import os
import sys
from collections.abc import Callable
from importlib import import_module
from typing import Any, NoReturn


def run_process(main: Callable[[], int]) -> NoReturn:
    # A command's imports and rows are nearly all still in use when it ends.
    gc.set_threshold(100_000)
    status: list[int] = []
    # Registered first, so that it runs after the threads have ended and all others have run.
    atexit.register(_leave, status)
    try:
        sys.exit(main())
    except SystemExit as end:
        status += [end.code] if isinstance(end.code, int) else []
        raise


def _leave(status: list[int]) -> None:
    """Without freeing every module first, unless a coverage tool has yet to report."""
    if status and not sys.gettrace():
        try:
            for stream in filter(None, (sys.stdout, sys.stderr)):
                stream.flush()
        except (OSError, ValueError):
            return
        os._exit(status[0])


def load(module: str, attribute: str) -> Any:
    _import_msgspec()
    return getattr(import_module(module), attribute)


def _import_msgspec() -> None:
    """As if `typing_extensions` were not installed, which msgspec allows for.

    Kuntur's types need nothing from it, and with its own imports it is an eighth of a command.
    """
    if "typing_extensions" not in sys.modules:
        sys.modules["typing_extensions"] = None  # type: ignore[assignment]
        try:
            import_module("msgspec")
        finally:
            del sys.modules["typing_extensions"]
