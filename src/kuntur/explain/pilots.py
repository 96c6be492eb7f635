"""What `why` says of pilots, for a job that waits for a machine."""

from collections.abc import Iterator

from kuntur.core.core import Core
from kuntur.core.matching.classes import JobClass
from kuntur.core.pilots.sources import WANT_OF_MACHINES, Source
from kuntur.explain.words import shown, with_values
from kuntur.model.answers import Answer, Fact, Suggestion
from kuntur.model.causes import Code
from kuntur.model.fired import fired
from kuntur.model.pilots import Standing
from kuntur.model.wording import duration

_NOTICEABLE_SILENCE = 30.0


def add_pilots(core: Core, job_class: JobClass, answer: Answer) -> None:
    if job_class.is_local or answer.cause not in WANT_OF_MACHINES:
        return
    able = []
    for name, source in core.pilots.by_name.items():
        if objection := source.prospect.objection(job_class):
            ads = job_class.ad, source.prospect.slots[0].ad
            my, target = ads if objection.in_job else reversed(ads)
            values = fired("", objection.clause, my, target, core.ledger.now).values
            needs = with_values(shown(objection.clause), values)
            answer.facts.append(Fact(f"pilots {name}: none could run it, for lack of {needs}"))
        else:
            able.append(source.report.standing)
            answer.facts += _facts(source, core.ledger.now)
    if able and answer.cause is Code.NO_MACHINES:
        answer.suggestions = []
    if able and (suggestion := _suggestion(min(able, key=lambda each: bool(each.problem)))):
        answer.suggestions = [suggestion, *answer.suggestions]


def _facts(source: Source, now: float) -> Iterator[Fact]:
    standing = source.report.standing
    yield Fact(
        f"pilots {standing.name}: {standing.working:,} working, {standing.starting:,} starting "
        f"and {standing.queued:,} queued in {standing.system}, of at most {standing.most:,}"
    )
    if standing.problem:
        yield Fact(f"the last failure: {standing.problem}", depth=1)
    if standing.retry_seconds:
        yield Fact(f"the next is tried in {duration(standing.retry_seconds)}", depth=1)
    if (silence := now - source.heard_at) > _NOTICEABLE_SILENCE:
        yield Fact(f"`kuntur pilots` was last heard {duration(silence)} ago", depth=1)


def _suggestion(standing: Standing) -> Suggestion | None:
    where = f"`kuntur pilots` on {standing.host}"
    if standing.problem:
        return Suggestion(f"have that failure mended; {where} keeps trying")
    if standing.queued or standing.starting:
        return Suggestion(f"wait for {standing.system} to start a pilot")
    if standing.working >= standing.most:
        return Suggestion(f"have --max-pilots raised, for {where}")
    return None
