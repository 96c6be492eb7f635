"""Faults that stop a job."""

import os
import signal

from tests.forensics.faults.scenario import STATIC, incident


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


@incident("stopped", "user-action", "condor_suspend")
def suspended_by_hand(pool):
    """Someone ran condor_suspend."""
    job = pool.running()
    pool.run("condor_suspend", job)
    pool.until_event(job, "suspended")
    return job


@incident(
    "stopped",
    "rank-preemption",
    "RANK",
    "wei",
    config='NUM_CPUS = 2\nALLOW_PSLOT_PREEMPTION = True\nRANK = TARGET.AcctGroupUser =?= "wei"',
)
def pslot_rank(pool):
    """A wide job that the machine prefers took both dynamic slots."""
    job = pool.running(count=2)
    pool.submit("request_cpus = 2", user="wei")
    pool.until_event(job, "evicted")
    pool.cycles(1)
    return job


@incident("stopped", "drain", "bay4", host="bay4", config="MAXJOBRETIREMENTTIME = 15")
def slow_drain(pool):
    """The administrator drained the machine, and the job first used up its retirement."""
    job = pool.running()
    pool.until(lambda: pool.run("condor_status", "-af", "Name"))
    pool.run("condor_drain", "-graceful", "-reason", "kernel", "bay4.example.org")
    pool.until_event(job, "evicted")
    return job


@incident("stopped", "transfer-output", "result.dat")
def missing_output(pool):
    """The program never wrote the file that transfer_output_files names."""
    job = pool.submit("arguments = 1\ntransfer_output_files = result.dat")
    pool.until_event(job, "held")
    return job


@incident("stopped", "exec-failed", "fit.py")
def bad_interpreter(pool):
    """The script's first line names an interpreter that the machine lacks."""
    job = pool.submit(f"executable = {pool.write('fit.py', '#!/opt/py/bin/python')}")
    pool.until_event(job, "held")
    return job


@incident("stopped", "machine-lost", "gum", host="gum")
def starter_killed(pool):
    """The job's starter was killed, as the kernel does when memory runs out."""
    job = pool.running("requirements = NumJobStarts == 0")
    pool.cycles()
    os.kill(pool.pid_of("StarterLog.slot1_1"), signal.SIGKILL)
    pool.until_job(job, "JobStatus == 1")
    return job


@incident("stopped", "queue-shutdown", "schedd|condor_schedd")
def schedd_fast_restart(pool):
    """The schedd was restarted with -fast, and the job has no lease."""
    job = pool.running("+JobLeaseDuration = undefined")
    pool.run("condor_restart", "-fast", "-daemon", "schedd")
    pool.until_event(job, "Job executing", 2)
    return job


@incident("stopped", "user-action", "condor_vacate_job")
def vacated_fast(pool):
    """Someone ran condor_vacate_job -fast."""
    job = pool.running()
    pool.run("condor_vacate_job", "-fast", job)
    pool.until_event(job, "Job executing", 2)
    return job


@incident(
    "stopped",
    "memory-limit",
    "RequestMemory",
    config=f"{STATIC}PREEMPT = Maintenance =?= True || ResidentSetSize > 1024 * RequestMemory",
    files=[("eat.sh", "#!/bin/sh\nhead -c 80M /dev/zero | tail | sleep 900\n")],
)
def own_memory_rule(pool):
    """The site's own PREEMPT evicts a job that is past its request, on a large static slot."""
    once = "requirements = NumJobStarts == 0"
    job = pool.running(f"executable = eat.sh\nrequest_memory = 20\n{once}")
    pool.until_event(job, "evicted")
    return job


@incident("stopped", "machine-lost", "ivy", host="ivy", config="MASTER_BACKOFF_CONSTANT = 1")
def startd_crashes(pool):
    """The startd was killed with the job's starter, and is back. The shadow still tries."""
    job = pool.running("requirements = NumJobStarts == 0")
    pool.cycles()
    for pid in pool.pid_of("StartLog"), pool.pid_of("StarterLog.slot1_1"):
        os.kill(pid, signal.SIGKILL)
    pool.until_logged("log/StartLog", "STARTING UP", 2)
    pool.cycles()
    return job


@incident(
    "stopped",
    "system-policy",
    "Curfew|JOB_TRANSFORM_Curfew",
    config="JOB_TRANSFORM_NAMES = Curfew\nJOB_TRANSFORM_Curfew = [ set_PeriodicHold = "
    'JobStatus == 2 && time() - JobCurrentStartDate > 4; set_PeriodicHoldReason = "too late" ]',
)
def planted_hold(pool):
    """A transform in the old syntax plants a periodic hold with a reason of its own."""
    job = pool.running()
    pool.until_event(job, "held")
    return job


@incident("stopped", "job-failed", "11|SIGSEGV", files=[("crash.sh", "#!/bin/sh\nkill -11 $$\n")])
def retries_used_up(pool):
    """The program dies of a segmentation fault, also when it is tried again."""
    job = pool.submit("executable = crash.sh\nmax_retries = 1")
    pool.until_event(job, "Job terminated.")
    pool.cycles(1)
    return job


@incident("stopped", "user-action", "condor_rm")
def removed_by_hand(pool):
    """Someone removed the job, with a reason that speaks of the machine's policy."""
    job = pool.running()
    pool.run("condor_rm", "-reason", "PREEMPT kept firing", job)
    pool.until_event(job, "aborted")
    return job


@incident("stopped", "queue-shutdown", "schedd|condor_schedd", config="MASTER_BACKOFF_CONSTANT = 1")
def schedd_crashes(pool):
    """The schedd was killed, and the job has no lease."""
    job = pool.running("+JobLeaseDuration = undefined")
    os.kill(pool.pid_of("SchedLog"), signal.SIGKILL)
    pool.until_event(job, "Job executing", 2)
    return job


@incident("stopped", "drain", "bay5", host="bay5", config=STATIC)
def fast_drain(pool):
    """The administrator drained the machine with -fast."""
    job = pool.running()
    pool.until(lambda: pool.run("condor_status", "-af", "Name"))
    pool.run("condor_drain", "-fast", "bay5.example.org")
    pool.until_job(job, "JobStatus == 1")
    return job


@incident(
    "stopped",
    "machine-policy",
    "PREEMPT",
    "KILL",
    "TotalJobRunTime",
    config="PREEMPT = TotalJobRunTime > 4\nKILL = time() - EnteredCurrentActivity > 2",
    files=[("deaf.sh", "#!/bin/sh\ntrap '' TERM\nsleep 900\n")],
)
def killed_after_preempt(pool):
    """PREEMPT fired on run time, the job ignored the signal, and KILL ended it."""
    job = pool.running("executable = deaf.sh\nrequirements = NumJobStarts == 0")
    pool.until_event(job, "evicted")
    return job


@incident("stopped", "transfer-input", "ref.tar")
def url_not_there(pool):
    """An input is a file:// URL that does not exist."""
    job = pool.submit("transfer_input_files = file:///data/refs/ref.tar")
    pool.until_event(job, "held")
    return job


@incident("stopped", "machine-lost", "reed", host="reed")
def machine_frozen(pool):
    """The machine froze for longer than the job's lease, and then woke."""
    job = pool.running("job_lease_duration = 20\nrequirements = NumJobStarts == 0")
    pool.cycles(1)
    startd = pool.pid_of("StartLog")
    os.kill(startd, signal.SIGSTOP)
    try:
        os.kill(pool.pid_of("StarterLog.slot1_1"), signal.SIGKILL)
        pool.until_event(job, "reconnection failed")
    finally:
        os.kill(startd, signal.SIGCONT)
    pool.until_job(job, "JobStatus == 1")
    return job
