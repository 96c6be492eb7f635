"""`$F...()`: the parts of a file name."""

import posixpath


def file_parts(path: str, options: str, cwd: str) -> str:
    """Pick from `path` what the lower-case letters after `$F` ask for."""
    if len(path) > 1 and path[0] == path[-1] and path[0] in "\"'":
        path = path[1:-1]
    if "u" in options:
        path = path.replace("\\", "/")
    if "f" in options and path:
        path = posixpath.join(cwd, path.removeprefix("./"))
    if not set(options).isdisjoint("pdnx"):
        path = _picked(path, options)
    if "w" in options:
        path = path.replace("/", "\\")
    if "q" in options:
        mark = "'" if "a" in options else '"'
        path = f"{mark}{path}{mark}"
    return path


def _picked(path: str, options: str) -> str:
    cut = path.rfind("/") + 1
    folder, file = path[:cut], path[cut:]
    if "d" in options:
        folder = "/".join(folder.split("/")[-1 - options.count("d") :])
    elif "p" not in options:
        folder = ""
    dot = file.rfind(".")
    stem, extension = (file[:dot], file[dot:]) if dot > 0 else (file, "")
    if "x" in options:
        if "n" in options or "p" in options or "d" in options:
            return folder + file
        return extension[1:] if "b" in options else extension
    if "n" in options:
        return folder + stem
    return folder.removesuffix("/") if "b" in options else folder
