"""What becomes of a job whose program has ended."""

from kuntur.classad.ad import Ad
from kuntur.core.attempts import Attempts
from kuntur.core.jobs import Job, number_in
from kuntur.core.ledger import Ledger
from kuntur.model.causes import Cause, Code
from kuntur.model.events import Completed
from kuntur.model.jobs import Exit, Usage


class Exits:
    def __init__(self, ledger: Ledger, attempts: Attempts) -> None:
        self._ledger = ledger
        self._attempts = attempts

    def exited(self, job: Job, exit: Exit, usage: Usage) -> None:
        if (attempt := job.attempt) is None:
            return
        ad, now, share = job.ad(), self._ledger.now, attempt.share
        requested = {r: int(number_in(ad, f"Request{r}", now) or 0) for r in share.given}
        total = _total(ad, usage) if attempt.number > 1 else None
        failure = failure_of(ad, exit, share.machine)
        event = Completed(
            now, job.id, attempt.number, exit, usage, share, requested, failure, total
        )
        self._attempts.end(job, event)

    def faulted(self, job: Job, cause: Cause, usage: Usage, exit: Exit | None) -> None:
        """The worker asks for a hold."""
        self._attempts.end_held(job, cause, usage, exit)


def failure_of(ad: Ad, exit: Exit, machine: str) -> Cause | None:
    if not exit.signal and exit.code == (number_in(ad, "JobSuccessExitCode") or 0):
        return None
    how = "was killed by" if exit.signal else "ended with"
    evidence = {"signal": exit.signal} if exit.signal else {"exit_code": exit.code}
    return Cause(
        Code.JOB_FAILED,
        (exit.label,),
        f"its program {how} {exit.label}",
        evidence=evidence | {"machine": machine},
    )


def _total(ad: Ad, last: Usage) -> Usage:
    return Usage(
        last.seconds + (number_in(ad, "RemoteWallClockTime") or 0),
        last.user_cpu + (number_in(ad, "CumulativeRemoteUserCpu") or 0),
        last.system_cpu + (number_in(ad, "CumulativeRemoteSysCpu") or 0),
        last.peak_memory_kib,
        last.disk_kib,
        last.bytes_in,
        last.bytes_out,
    )
