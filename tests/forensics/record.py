"""Record incidents on real HTCondor pools: python -m tests.forensics.record DIR [NAME...].

Each injects one fault, waits for its effect, and saves what `kuntur collect` gathers with the
truth. recorded.tar.xz holds the result.
"""

import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.forensics.live import ROOT, condor_pool

SCENARIOS = {}
STATIC = "use FEATURE : StaticSlots\n"


def incident(question, cause, *culprits, config="", files=(), host="node1"):
    """A culprit is one name, or several with | between them."""

    def register(inject):
        truth = {
            "question": question,
            "cause": cause,
            "culprits": [each.split("|") for each in culprits],
            "story": inject.__doc__,
        }
        named = f"NETWORK_HOSTNAME = {host}.example.org\n{config}\n"
        SCENARIOS[inject.__name__.replace("_", "-")] = (inject, truth, named, files)

    return register


@incident("stopped", "user-action", "condor_vacate", host="oak")
def machine_vacated(pool):
    """The administrator ran condor_vacate on the machine."""
    job = pool.running()
    pool.run("condor_vacate", "-all")
    pool.until_event(job, "evicted")
    return job


@incident("stopped", "machine-shutdown", "elm7", host="elm7", config=STATIC)
def fast_off(pool):
    """The startd was switched off with -fast."""
    job = pool.running()
    pool.run("condor_off", "-fast", "-daemon", "startd")
    pool.until_job(job, "JobStatus == 1")
    return job


@incident(
    "stopped",
    "priority-preemption",
    "PREEMPTION_REQUIREMENTS",
    "yusuf",
    host="fir",
    config="NUM_CPUS = 2\nALLOW_PSLOT_PREEMPTION = True\n"
    "PREEMPTION_REQUIREMENTS = RemoteUserPrio > SubmitterUserPrio * 2",
)
def pslot_preemption(pool):
    """A wide job of a user with better priority took both dynamic slots."""
    pool.run("condor_userprio", "-setfactor", "yusuf@example.org", 1, check=False)
    job = pool.running(count=2)
    pool.submit("request_cpus = 2", user="yusuf")
    pool.until_event(job, "evicted")
    pool.cycles(1)
    return job


@incident(
    "waiting",
    "not-negotiated",
    "NEGOTIATOR_SUBMITTER_CONSTRAINT",
    config='NEGOTIATOR_SUBMITTER_CONSTRAINT = regexp("^grid", Name)',
)
def submitter_hidden(pool):
    """The negotiator is told to serve only submitters whose names start with grid."""
    job = pool.submit()
    pool.cycles(3)
    return job


@incident(
    "waiting",
    "group-quota",
    "astro",
    config="NUM_CPUS = 8\nGROUP_NAMES = astro, astro.radio, geo\n"
    "GROUP_QUOTA_DYNAMIC_astro = 0.25\nGROUP_QUOTA_DYNAMIC_geo = 0.75\n"
    "GROUP_QUOTA_DYNAMIC_astro.radio = 0.5\nGROUP_ACCEPT_SURPLUS_astro.radio = True",
)
def parent_quota(pool):
    """A subgroup may take surplus, and its parent, with a quarter of the pool, may not."""
    job = pool.submit("accounting_group = astro.radio", count=3)
    pool.until_event("1.1", "Job executing")
    pool.cycles(3)
    return job


@incident(
    "waiting",
    "start-failing",
    "yew",
    "SITE_HOOK_PREPARE_JOB|mount.sh",
    host="yew",
    config="STARTER_DEFAULT_JOB_HOOK_KEYWORD = SITE\nSITE_HOOK_PREPARE_JOB = $(WORK)/mount.sh",
    files=[("mount.sh", "#!/bin/sh\ncat >/dev/null\necho HookStatusCode = 300\n")],
)
def hook_fails(pool):
    """The machine's prepare hook sends every job back to the queue."""
    job = pool.submit()
    pool.until_job(job, "NumShadowStarts >= 3 && JobStatus == 1")
    return job


@incident(
    "waiting",
    "claim-refused",
    "ash",
    "SubmitterUserPrio|START",
    host="ash",
    config=f"{STATIC}START = TARGET.SubmitterUserPrio < 1000000",
)
def only_the_negotiator_agrees(pool):
    """START reads an attribute that only the negotiator defines, so the startd refuses."""
    job = pool.submit()
    pool.cycles(4)
    return job


@incident("stopped", "job-policy", "OnExitRemove|on_exit_remove")
def requeued(pool):
    """The job's on_exit_remove puts it back in the queue after it exits with 3."""
    script = pool.write("try.sh", "#!/bin/sh\nsleep 2; exit 3\n")
    again = "requirements = NumJobStarts == 0"
    job = pool.submit(f"executable = {script}\non_exit_remove = ExitCode == 0\n{again}")
    pool.until_job(job, "NumJobStarts == 1 && JobStatus == 1")
    return job


@incident("stopped", "queue-shutdown", "schedd|condor_schedd")
def schedd_away_too_long(pool):
    """The schedd was off for longer than the job's lease."""
    job = pool.running("job_lease_duration = 20")
    pool.run("condor_off", "-fast", "-daemon", "schedd")
    pool.until_logged("log/StartLog", "starter exited")
    pool.run("condor_on", "-daemon", "schedd")
    pool.until_event(job, "Job executing", 2)
    return job


@incident(
    "waiting",
    "too-big",
    "RequestTapes|Tapes",
    config="MACHINE_RESOURCE_Tapes = 2",
)
def custom_resource(pool):
    """The job asks for three of a resource of which the machine has two."""
    job = pool.submit("request_tapes = 3")
    pool.cycles()
    return job


def record(name, folder):
    inject, truth, config, files = SCENARIOS[name]
    evidence = folder / name / "evidence"
    with condor_pool(config, files) as pool:
        job = inject(pool)
        kuntur = Path(sys.executable).with_name("kuntur")
        command = [kuntur, "collect", evidence]
        subprocess.run(command, env=os.environ | pool.environment, check=True, capture_output=True)
    for path in filter(Path.is_file, evidence.rglob("*")):
        text = path.read_text().replace(str(pool.folder), "/srv/condor").replace(str(ROOT), "")
        path.write_text(re.sub(r"(?m)^(Utsname\w+) = .*", r'\1 = "Linux"', text))
    (folder / name / "truth.json").write_text(json.dumps({"job": job} | truth, indent=1))


if __name__ == "__main__":
    with ThreadPoolExecutor(4) as pools:
        names = sys.argv[2:] or SCENARIOS
        runs = {name: pools.submit(record, name, Path(sys.argv[1])) for name in names}
    for name, run in runs.items():
        print(name, run.exception() or "recorded")
