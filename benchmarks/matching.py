"""Kuntur's matcher on a large pool: the real core, given its inputs with no process around it."""

import gc
import time
from collections.abc import Iterable
from typing import NamedTuple

from benchmarks.large_pool import Batch
from kuntur.config.load import config_from_text
from kuntur.core.core import Core
from kuntur.core.inputs import AgentCame, Caller, Request, WorkerSaid
from kuntur.model.agent_link import agent_name
from kuntur.model.machines import SlotSpec
from kuntur.model.records import Snapshot
from kuntur.model.staging import Submit, stage
from kuntur.model.worker_link import PROTOCOL, Hello
from kuntur.server.main import tune_collector
from kuntur.submit.prepare import Checks, prepare


class Pass(NamedTuple):
    seconds: float
    evaluations: int
    placed: int


def one_pass(
    machines: Iterable[tuple[str, SlotSpec]], batches: Iterable[Batch], settings: str = ""
) -> Pass:
    """Timed as a negotiator's cycle is: once the ads are in, and before any has been matched."""
    tune_collector()
    config, now = config_from_text(settings, subsystem="SERVER"), time.time()
    core = Core(config, Snapshot("benchmark"), now)
    for link, (name, slot) in enumerate(machines):
        core.handle(WorkerSaid(link, Hello(PROTOCOL, name, name, name, 2400, [slot], {}, [])), now)
    core.settle(now)
    for number, batch in enumerate(batches):
        checks = Checks(unused_lines=False, files=False)
        prepared = prepare(
            batch.text, file="b.sub", cwd="/", environ={}, config=config, checks=checks
        )
        staged = [stage(each, str(number))[0] for each in prepared.submissions]
        core.handle(AgentCame(agent_name(batch.user, "submit")), now)
        core.handle(Request(str(number), Caller(batch.user), Submit("", "submit", staged)), now)
    core.ledger.take()
    gc.collect()

    started = time.perf_counter()
    core.settle(now)
    while core.next_due(now) == now:
        core.settle(now)
    seconds = time.perf_counter() - started
    return Pass(seconds, core.matcher.verdicts.evaluations, core.attempts.live)
