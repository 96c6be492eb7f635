"""Times as text."""

import math
import time

from kuntur.classad.values import AbsTime, RelTime

DAY = 86_400


def calendar_time(seconds: int) -> time.struct_time:
    """Broken-down UTC. A time that no calendar holds is shown as the nearest that one does."""
    return time.gmtime(max(-62_135_596_800, min(seconds, 253_402_300_799)))


def abstime_text(value: AbsTime) -> str:
    local = calendar_time(value.seconds + value.offset)
    hours, minutes = divmod(abs(value.offset) // 60, 60)
    sign = "-" if value.offset < 0 else "+"
    return f"{time.strftime('%Y-%m-%dT%H:%M:%S', local)}{sign}{hours:02}:{minutes:02}"


def reltime_text(value: RelTime) -> str:
    """`[-][days+][hh:][mm:]ss[.fraction]`."""
    if not math.isfinite(value.seconds):
        return str(value.seconds)
    minutes, seconds = divmod(abs(value.seconds), 60)
    hours, minutes = divmod(int(minutes), 60)
    days, hours = divmod(hours, 24)
    text = f"{int(seconds):02}" if seconds.is_integer() else f"{seconds:02g}"
    if days or hours or minutes:
        text = f"{minutes:02}:{text}"
    if days or hours:
        text = f"{hours:02}:{text}"
    return ("-" if value.seconds < 0 else "") + (f"{days}+" if days else "") + text
