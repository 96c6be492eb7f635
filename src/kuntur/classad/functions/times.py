"""Functions on times. The present is the evaluation's `now`: none of them reads a clock."""

import time

from kuntur.classad.ad import Ad
from kuntur.classad.clock import DAY, calendar_time, local_time, read_abstime, read_reltime
from kuntur.classad.evaluation import Evaluation
from kuntur.classad.functions.convert import as_integer, as_real, truncate
from kuntur.classad.functions.table import builtin
from kuntur.classad.values import ERROR, AbsTime, RelTime, Special, Val, from_bytes, to_bytes


@builtin("time", takes="evaluation")
def epoch_seconds(run: Evaluation) -> Val:
    return int(run.now)


@builtin("absTime", takes="evaluation")
def abs_time(run: Evaluation, value: Val | None = None, offset: Val | None = None) -> Val:
    if type(value) is str:
        return read_abstime(value) or ERROR
    if type(value) is AbsTime:
        return value
    seconds = int(run.now) if value is None else as_integer(value)
    if isinstance(seconds, Special):
        return seconds
    east = local_time(seconds).tm_gmtoff if offset is None else as_integer(offset)
    return ERROR if isinstance(east, Special) else AbsTime(seconds, east)


@builtin("relTime")
def rel_time(value: Val) -> Val:
    if type(value) is str:
        return read_reltime(value) or ERROR
    seconds = as_real(value)
    return seconds if isinstance(seconds, Special) else RelTime(seconds)


@builtin("interval")
def interval(value: Val) -> Val:
    """`[days+][h:][m:]s`, with no leading zero."""
    if not isinstance(value, int | float):
        return ERROR
    total = truncate(value)
    minutes, seconds = divmod(abs(total), 60)
    hours, minutes = divmod(minutes, 60)
    days, hours = divmod(hours, 24)
    text = f"{days}+{hours:02}:{minutes:02}:{seconds:02}".lstrip("0+:") or "0"
    return f"-{text}" if total < 0 else text


@builtin("formatTime", takes="evaluation")
def format_time(run: Evaluation, value: Val | None = None, layout: Val = "%c") -> Val:
    if type(value) is AbsTime:
        moment = calendar_time(value.seconds + value.offset)
    elif value is None or isinstance(value, int | float):
        moment = local_time(truncate(run.now if value is None else value))
    else:
        return ERROR
    if type(layout) is not str or "\0" in layout:
        return ERROR
    # Python gives up on a result that is 256 times as long as its layout.
    run.charge(4 * len(layout))
    return from_bytes(to_bytes(time.strftime(from_bytes(to_bytes(layout)), moment)))


@builtin("splitTime")
def split_time(value: Val) -> Val:
    if isinstance(value, int | float):
        value = AbsTime(truncate(value), local_time(truncate(value)).tm_gmtoff)
    if type(value) is AbsTime:
        names = ("Year", "Month", "Day", "Hours", "Minutes", "Seconds")
        parts = dict(zip(names, calendar_time(value.seconds + value.offset), strict=False))
        return Ad({"Type": "AbsoluteTime", **parts, "Offset": value.offset})
    if type(value) is not RelTime:
        return ERROR
    minutes, seconds = divmod(abs(value.seconds), 60)
    days, minutes = divmod(truncate(minutes), DAY // 60)
    fields = {"Days": days, "Hours": minutes // 60, "Minutes": minutes % 60, "Seconds": seconds}
    if value.seconds < 0:
        largest = next((name for name, amount in fields.items() if amount), "Seconds")
        fields[largest] *= -1
    return Ad({"Type": "RelativeTime", **fields})
