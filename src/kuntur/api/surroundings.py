"""This process's environment and PATH, which every submit reads, at little cost."""

import os
from collections.abc import Mapping

_last_seen: tuple[object, Mapping[str, str]] = (None, {})


def current_environ() -> Mapping[str, str]:
    """A copy of `os.environ`, which decodes each name and value whenever it is read."""
    global _last_seen
    # CPython keeps the undecoded variables here. Without them, the copy is made each time.
    raw = getattr(os.environ, "_data", None)
    seen, decoded = _last_seen
    if raw is None or raw != seen:
        seen = None if raw is None else dict(raw)
        decoded = dict(os.environ)
        _last_seen = seen, decoded
    return decoded


def found_on_path(name: str) -> str | None:
    """As `shutil.which`, which raises and catches an error for each folder that lacks the name."""
    for folder in (path := current_environ().get("PATH", os.defpath)).split(os.pathsep):
        candidate = f"{folder}/{name}" if folder and folder[-1] != "/" else folder + name
        if path and os.access(candidate, os.X_OK) and not os.path.isdir(candidate):
            return candidate
    return None
