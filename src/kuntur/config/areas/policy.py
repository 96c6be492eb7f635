"""When a machine starts, suspends and evicts jobs."""

from typing import Final

from kuntur.config.knob import EXPRESSION, WORKER, Area, Knob

KNOBS: Final = (
    Knob("START", EXPRESSION, "True", WORKER, "Whether the machine accepts the job."),
    Knob(
        "RANK",
        EXPRESSION,
        "",
        WORKER,
        "The machine's liking for a job. A job that it likes more evicts one that it likes less.",
    ),
    Knob(
        "IS_OWNER", EXPRESSION, "False", WORKER, "Whether an idle machine shows the state `Owner`."
    ),
    Knob(
        "WANT_SUSPEND",
        EXPRESSION,
        "False",
        WORKER,
        "If true, `SUSPEND` is asked about a running job; if not, `PREEMPT` is.",
    ),
    Knob("SUSPEND", EXPRESSION, "False", WORKER, "Suspends the job."),
    Knob("CONTINUE", EXPRESSION, "True", WORKER, "Lets a suspended job go on."),
    Knob(
        "PREEMPT", EXPRESSION, "False", WORKER, "Evicts the job, once its retirement time is over."
    ),
    Knob(
        "WANT_VACATE",
        EXPRESSION,
        "True",
        WORKER,
        "Whether an evicted job is first asked to end, rather than killed.",
    ),
    Knob("KILL", EXPRESSION, "False", WORKER, "Kills a job that has been asked to end."),
    Knob("WANT_HOLD", EXPRESSION, "False", WORKER, "Holds a job that `PREEMPT` evicts."),
    Knob("WANT_HOLD_REASON", EXPRESSION, "", WORKER, "The `HoldReason` of such a job."),
    Knob("WANT_HOLD_SUBCODE", EXPRESSION, "", WORKER, "The `HoldReasonSubCode` of such a job."),
    Knob(
        "WANT_SUSPEND_VANILLA",
        EXPRESSION,
        "",
        WORKER,
        "Takes the place of `WANT_SUSPEND` for vanilla jobs.",
    ),
    Knob(
        "SUSPEND_VANILLA", EXPRESSION, "", WORKER, "Takes the place of `SUSPEND` for vanilla jobs."
    ),
    Knob(
        "CONTINUE_VANILLA",
        EXPRESSION,
        "",
        WORKER,
        "Takes the place of `CONTINUE` for vanilla jobs.",
    ),
    Knob(
        "PREEMPT_VANILLA", EXPRESSION, "", WORKER, "Takes the place of `PREEMPT` for vanilla jobs."
    ),
    Knob(
        "WANT_VACATE_VANILLA",
        EXPRESSION,
        "",
        WORKER,
        "Takes the place of `WANT_VACATE` for vanilla jobs.",
    ),
    Knob("KILL_VANILLA", EXPRESSION, "", WORKER, "Takes the place of `KILL` for vanilla jobs."),
    Knob(
        "WANT_HOLD_VANILLA",
        EXPRESSION,
        "",
        WORKER,
        "Takes the place of `WANT_HOLD` for vanilla jobs.",
    ),
    Knob(
        "MAXJOBRETIREMENTTIME",
        EXPRESSION,
        "0",
        WORKER,
        "Seconds from its start during which a job is not evicted.",
    ),
    Knob(
        "MachineMaxVacateTime",
        EXPRESSION,
        "$(MaxVacateTime)",
        WORKER,
        "Seconds that a job has to end after it is asked to.",
    ),
)

AREA: Final = Area("A machine's policy", KNOBS)
