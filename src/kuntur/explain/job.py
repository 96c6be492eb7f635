"""The whole answer for one job."""

from kuntur.core.core import Core
from kuntur.explain.stopped import why_stopped
from kuntur.explain.subject import Archive, Subject
from kuntur.explain.timeline import timeline
from kuntur.explain.waiting import why_waiting
from kuntur.model import events
from kuntur.model.answers import Answer, Explanation
from kuntur.model.jobs import Attempt, State
from kuntur.model.wording import duration


def explain_job(core: Core, archive: Archive, subject: Subject) -> Explanation:
    now = core.ledger.now
    waiting = why_waiting(core, archive, subject) if subject.state is State.IDLE else None
    stopped = why_stopped(core, subject, subject.stop) if subject.stop else None
    present = (waiting.cause, tuple(waiting.culprits)) if waiting else None
    moments = timeline(subject.story, now, present)
    headline = f"Job {subject.id} {_predicate(subject, waiting or stopped, now)}."
    return Explanation(str(subject.id), subject.state.label, waiting, stopped, moments, headline)


def _predicate(subject: Subject, answer: Answer | None, now: float) -> str:
    since = duration(now - subject.since)
    because = f": {answer.summary}" if answer else ""
    attempt = subject.job.attempt if subject.job else None
    match subject.state:
        case State.IDLE:
            return f"has waited {duration(now - _waiting_since(subject))}{because}"
        case State.RUNNING if attempt:
            return _running(attempt, now)
        case State.SUSPENDED if attempt:
            return f"has been suspended on {attempt.share.machine} for {since}{because}"
        case State.HELD if not subject.is_unmade:
            return f"has been held for {since}{because}"
        case State.COMPLETED:
            return _completed(subject, because)
        case State.REMOVED if subject.is_unmade:
            return "was removed with its batch, before it entered the queue"
        case State.REMOVED:
            return f"was removed {since} ago{because}"
    return f"is {subject.state.label}{because * (subject.state is not State.RUNNING)}"


def _waiting_since(subject: Subject) -> float:
    """A start that failed does not end a wait."""
    for event in reversed(subject.story):
        if isinstance(event, events.Evicted | events.Released | events.Submitted):
            return event.at
    return subject.since


def _running(attempt: Attempt, now: float) -> str:
    machine = attempt.share.machine
    if attempt.stopping:
        return f"is being stopped on {machine}: {attempt.stopping.summary}"
    if attempt.retiring:
        return f"is running on {machine}, in its retirement time: {attempt.retiring.summary}"
    again = f", in attempt {attempt.number:,}" if attempt.number > 1 else ""
    if attempt.started_at is None:
        doing = "has been receiving its files" if attempt.transfer else "has been starting"
        return f"{doing} on {machine} for {duration(now - attempt.placed_at)}{again}"
    return f"has been running on {machine} for {duration(now - attempt.started_at)}{again}"


def _completed(subject: Subject, because: str) -> str:
    ends = [event for event in subject.story if isinstance(event, events.Completed)]
    if not ends:
        return "has completed"
    end = ends[-1]
    how = f"after {duration(end.usage.seconds)} on {end.share.machine}"
    how += f", in attempt {end.attempt:,}" if end.attempt > 1 else ""
    return f"failed {how}{because}" if end.failure else f"succeeded {how}"
