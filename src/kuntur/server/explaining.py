"""The routes behind `why`: they hand the core and the store's memory to `kuntur.explain`."""

from kuntur.explain.job import explain_job
from kuntur.explain.subject import Subject, look_up
from kuntur.model.answers import Explanation, Question
from kuntur.model.ids import JobId, parse_job_id
from kuntur.server.context import Call
from kuntur.server.engine import Engine
from kuntur.server.watching import no_such_job
from kuntur.store.archive import StoredArchive


async def why(call: Call[Question]) -> Explanation:
    engine = call.engine
    subject = await _subject(engine, call.body.job)
    explanation = explain_job(engine.reading(), StoredArchive(engine.store.reader), subject)
    await call.settled()
    return explanation


async def _subject(engine: Engine, job: str) -> Subject:
    cluster, proc = parse_job_id(job)
    # A job that leaves the queue during the first wait is in the history after the second.
    for _ in range(2):
        await engine.synced()
        archive = StoredArchive(engine.store.reader)
        if subject := look_up(engine.reading(), archive, JobId(cluster, proc or 0)):
            return subject
    raise no_such_job(job)
