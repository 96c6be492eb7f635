"""The view of one of Kuntur's own pools. It shares no ad that the core may change."""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import Final

from kuntur.classad.ad import Ad
from kuntur.config.reported import reported_settings
from kuntur.config.settings import Config
from kuntur.core.core import Core
from kuntur.core.inputs import Caller
from kuntur.core.jobs import Cluster, Job, number_in
from kuntur.core.matching.classes import JobClass
from kuntur.core.privacy import WITHHELD, may_be_told, veiled
from kuntur.errors import KunturError
from kuntur.explain.doctor.view import SERVER_ROLES, WORKER_ROLES, Host, PoolView
from kuntur.model.causes import Cause, Code
from kuntur.model.machines import Setting

_MOST_JOBS: Final = 5000
_MOST_ADS_TO_LEARN_FROM: Final = 200
_MOST_CLASSES: Final = 200

ReadConfig = Callable[[str], Config]
"""Reads the server's files afresh, as SERVER or as WORKER."""


def view_of_config(read: ReadConfig, *, personal: bool) -> PoolView:
    """A personal pool's worker reads the server's files, so they are read its way too."""
    view = PoolView(is_htcondor=False, hosts=[])
    readings = {"SERVER": SERVER_ROLES} | ({"WORKER": WORKER_ROLES} if personal else {})
    for subsystem, roles in readings.items():
        try:
            config = read(subsystem)
        except KunturError as error:
            view.problems.append(error)
            continue
        view.hosts.append(Host("the server", reported_settings(config), roles))
        view.problems += config.problems()
        view.notices += config.notices
        view.sharing = view.sharing or config
    return view


def add_pool(view: PoolView, core: Core, history: Sequence[Ad], caller: Caller) -> None:
    workers = [m for m in core.machines.by_name.values() if m.slots and not m.is_agent]
    if workers and len(view.hosts) == 1:
        view.hosts = [view.hosts[0]._replace(present=SERVER_ROLES)]
    # A pool has many machines and few kinds of config.
    kinds = {repr(_shared(m.settings)): m for m in workers if not m.personal}
    view.hosts += [Host(m.name, m.settings, WORKER_ROLES, WORKER_ROLES) for m in kinds.values()]
    view.slots = [slot.ad.copy() for machine in workers for slot in machine.slots.values()]
    view.jobs = [veiled(job.ad().copy(), caller) for job in islice(_telling_jobs(core), _MOST_JOBS)]
    view.history = [veiled(ad, caller) for ad in history]
    view.slot_names = list({name for ad in view.slots[:_MOST_ADS_TO_LEARN_FROM] for name in ad})
    jobs = (*view.jobs[:_MOST_ADS_TO_LEARN_FROM], *history[:_MOST_ADS_TO_LEARN_FROM])
    view.job_names = list({name for ad in jobs for name in ad})
    aside = core.upkeep.health.set_aside()
    view.set_aside = {each.machine: each.reason for each in aside}
    failing = _failing_starts(core, caller)
    view.failing_starts = {m: how for m, how in failing if m not in view.set_aside}
    clusters = dict(core.queue.clusters)
    view.place_of = lambda job, attribute: _place(clusters, job, attribute)


def _shared(settings: dict[str, Setting]) -> list[tuple[str, str, str]]:
    own = ("STARTD_NAME", "NUM_CPUS", "MEMORY", "EXECUTE")
    return [(name, each.value, each.where) for name, each in settings.items() if name not in own]


def _telling_jobs(core: Core) -> Iterator[Job]:
    """One of each cluster, and those that have run more than once."""
    clusters = core.queue.clusters.values()
    yield from (job for cluster in clusters for job in islice(cluster.jobs.values(), 1))
    for cluster in clusters:
        yield from (job for job in islice(cluster.jobs.values(), 1, None) if job.attempts > 1)


def _failing_starts(core: Core, caller: Caller) -> Iterator[tuple[str, str]]:
    matcher = core.matcher
    matcher.refresh()
    for job_class in matcher.classes.all()[:_MOST_CLASSES]:
        suitable = matcher.funnel.suitable(job_class)
        for sieve in matcher.sieves:
            if dropped := suitable & ~sieve.keep(job_class, suitable):
                cause = sieve.cause(job_class, dropped)
                if cause.code is Code.START_FAILING:
                    yield cause.culprits[0], _words(cause, job_class, caller)


def _words(cause: Cause, job_class: JobClass, caller: Caller) -> str:
    ads = [cluster.shared for cluster in job_class.clusters]
    told = ads and all(may_be_told(cause, ad, caller) for ad in ads)
    return cause.summary if told or caller.is_privy_to(job_class.owner) else WITHHELD


def _place(clusters: dict[int, Cluster], job: Ad, attribute: str) -> str:
    cluster = clusters.get(int(number_in(job, "ClusterId") or 0))
    try:
        origin = cluster.factory.origin(attribute) if cluster else None
    except KunturError:
        return ""
    return str(origin.place) if origin else ""
