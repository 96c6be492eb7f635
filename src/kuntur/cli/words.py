"""Numbers, times and sizes as a person would write them."""

import os
import time


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def duration(seconds: float) -> str:
    if seconds < 9.95:
        return f"{max(seconds, 0):.1f} s"
    whole = round(seconds)
    if whole < 60:
        return f"{whole} s"
    if whole < 600:
        return _two_units(whole, 60, "min", "s")
    if (minutes := round(whole / 60)) < 60:
        return f"{minutes} min"
    if minutes < 24 * 60:
        return _two_units(minutes, 60, "h", "min")
    return _two_units(round(minutes / 60), 24, "d", "h")


def _two_units(amount: int, per: int, large: str, small: str) -> str:
    many, rest = divmod(amount, per)
    return f"{many} {large} {rest} {small}" if rest else f"{many} {large}"


def rate(per_second: float) -> str:
    for unit, seconds in (("s", 1), ("min", 60), ("h", 3600)):
        if (amount := per_second * seconds) >= 1 or unit == "h":
            break
    return f"{amount:,.{0 if amount >= 9.95 else 1}f}/{unit}"


def size(mib: float) -> str:
    for unit in ("MB", "GB", "TB"):
        if mib < 1024 or unit == "TB":
            break
        mib /= 1024
    return f"{mib:.{0 if mib >= 10 else 1}f}".removesuffix(".0") + f" {unit}"


def clock(at: float, now: float | None = None) -> str:
    """The time of day, with as much of the date as differs from today's."""
    then, today = time.localtime(at), time.localtime(now)
    if then[:3] == today[:3]:
        return time.strftime("%H:%M", then)
    return time.strftime("%b %d %H:%M" if then[0] == today[0] else "%Y-%m-%d %H:%M", then)


def nearby(path: str) -> str:
    """A path as it would be typed in this folder."""
    try:
        return path.removeprefix(os.getcwd() + os.sep)
    except OSError:
        return path
