"""Limits on the queue, rules for every job, and file transfer."""

from typing import Final

from kuntur.config.knob import EXPRESSION, INTEGER, LIST, REAL, SERVER, UNLIMITED, Area, Knob

KNOBS: Final = (
    Knob(
        "MAX_JOBS_RUNNING",
        INTEGER,
        UNLIMITED,
        SERVER,
        "The most jobs that run at once. Lowering it stops none. No cap by default.",
        minimum=0,
    ),
    Knob(
        "MAX_JOBS_PER_OWNER",
        INTEGER,
        UNLIMITED,
        SERVER,
        "The most jobs that one user may have in the queue. No cap by default.",
        minimum=0,
    ),
    Knob(
        "MAX_JOBS_PER_SUBMISSION",
        INTEGER,
        UNLIMITED,
        SERVER,
        "The most jobs in one submission. No cap by default.",
        minimum=0,
    ),
    Knob(
        "MAX_JOBS_SUBMITTED",
        INTEGER,
        UNLIMITED,
        SERVER,
        "The most jobs in the whole queue. No cap by default.",
        minimum=0,
    ),
    Knob(
        "START_LOCAL_UNIVERSE",
        EXPRESSION,
        "TotalLocalJobsRunning < 200",
        SERVER,
        "Whether another local-universe job may start.",
    ),
    Knob(
        "START_SCHEDULER_UNIVERSE",
        EXPRESSION,
        "TotalSchedulerJobsRunning < 500",
        SERVER,
        "Whether another scheduler-universe job may start.",
    ),
    Knob(
        "PERIODIC_EXPR_INTERVAL",
        REAL,
        "60",
        SERVER,
        "Seconds between evaluations of the `periodic_*` and `SYSTEM_PERIODIC_*` rules.",
        minimum=0,
    ),
    Knob("SYSTEM_PERIODIC_HOLD", EXPRESSION, "", SERVER, "Holds any job for which it is true."),
    Knob("SYSTEM_PERIODIC_HOLD_REASON", EXPRESSION, "", SERVER, "The `HoldReason` of such a job."),
    Knob(
        "SYSTEM_PERIODIC_HOLD_SUBCODE",
        EXPRESSION,
        "",
        SERVER,
        "The `HoldReasonSubCode` of such a job.",
    ),
    Knob("SYSTEM_PERIODIC_HOLD_NAMES", LIST, "", SERVER, "Further rules that hold jobs."),
    Knob("SYSTEM_PERIODIC_HOLD_<name>", EXPRESSION, "", SERVER, "One such rule."),
    Knob(
        "SYSTEM_PERIODIC_HOLD_<name>_REASON",
        EXPRESSION,
        "",
        SERVER,
        "The `HoldReason` that it gives.",
    ),
    Knob(
        "SYSTEM_PERIODIC_HOLD_<name>_SUBCODE",
        EXPRESSION,
        "",
        SERVER,
        "The `HoldReasonSubCode` that it gives.",
    ),
    Knob(
        "SYSTEM_PERIODIC_RELEASE",
        EXPRESSION,
        "",
        SERVER,
        "Releases any held job for which it is true.",
    ),
    Knob("SYSTEM_PERIODIC_RELEASE_NAMES", LIST, "", SERVER, "Further rules that release jobs."),
    Knob("SYSTEM_PERIODIC_RELEASE_<name>", EXPRESSION, "", SERVER, "One such rule."),
    Knob("SYSTEM_PERIODIC_REMOVE", EXPRESSION, "", SERVER, "Removes any job for which it is true."),
    Knob(
        "SYSTEM_PERIODIC_REMOVE_REASON", EXPRESSION, "", SERVER, "The `RemoveReason` of such a job."
    ),
    Knob("SYSTEM_PERIODIC_REMOVE_NAMES", LIST, "", SERVER, "Further rules that remove jobs."),
    Knob("SYSTEM_PERIODIC_REMOVE_<name>", EXPRESSION, "", SERVER, "One such rule."),
    Knob(
        "SYSTEM_PERIODIC_REMOVE_<name>_REASON",
        EXPRESSION,
        "",
        SERVER,
        "The `RemoveReason` that it gives.",
    ),
    Knob(
        "SYSTEM_PERIODIC_VACATE",
        EXPRESSION,
        "",
        SERVER,
        "Evicts any running job for which it is true.",
    ),
    Knob("SYSTEM_PERIODIC_VACATE_NAMES", LIST, "", SERVER, "Further rules that evict jobs."),
    Knob("SYSTEM_PERIODIC_VACATE_<name>", EXPRESSION, "", SERVER, "One such rule."),
    Knob(
        "MAX_CONCURRENT_UPLOADS",
        INTEGER,
        "100",
        SERVER,
        "The most jobs whose inputs travel at once; 0 for no limit.",
        minimum=0,
    ),
    Knob(
        "MAX_CONCURRENT_DOWNLOADS",
        INTEGER,
        "100",
        SERVER,
        "The most jobs whose outputs travel at once; 0 for no limit.",
        minimum=0,
    ),
    Knob(
        "MAX_TRANSFER_INPUT_MB",
        INTEGER,
        "-1",
        SERVER,
        "The most MiB of inputs for a job that sets no limit itself; -1 for no limit.",
    ),
    Knob("MAX_TRANSFER_OUTPUT_MB", INTEGER, "-1", SERVER, "The same for outputs."),
)

AREA: Final = Area("The queue", KNOBS)
