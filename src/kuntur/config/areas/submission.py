"""What a job gets when its submit file does not say, and what a site adds or demands."""

from typing import Final

from kuntur.config.knob import (
    BOOLEAN,
    CLIENT,
    EXPRESSION,
    INTEGER,
    LIST,
    RULES,
    SERVER,
    TEXT,
    Area,
    Knob,
)

KNOBS: Final = (
    Knob(
        "JOB_DEFAULT_REQUESTCPUS",
        EXPRESSION,
        "1",
        CLIENT,
        "`request_cpus` for a job that names none.",
    ),
    Knob(
        "JOB_DEFAULT_REQUESTMEMORY",
        EXPRESSION,
        "128",
        CLIENT,
        "`request_memory` for a job that names none, in MiB.",
    ),
    Knob(
        "JOB_DEFAULT_REQUESTDISK",
        EXPRESSION,
        "DiskUsage",
        CLIENT,
        "`request_disk` for a job that names none, in KiB. HTCondor 25 asks for at least 1 GiB, "
        "which would idle the cores of a machine with little disk.",
    ),
    Knob(
        "DEFAULT_JOB_MAX_RETRIES",
        INTEGER,
        "2",
        CLIENT,
        "`max_retries` for a job that sets only `retry_until` or `success_exit_code`.",
        minimum=0,
    ),
    Knob(
        "DEFAULT_UNIVERSE",
        TEXT,
        "",
        CLIENT,
        "`universe` for a job that names none; vanilla if unset.",
    ),
    Knob("DEFAULT_RANK", EXPRESSION, "", CLIENT, "`rank` for a job that names none."),
    Knob("APPEND_RANK", EXPRESSION, "", CLIENT, "Added to every job's `rank`."),
    Knob(
        "APPEND_REQUIREMENTS",
        EXPRESSION,
        "",
        CLIENT,
        "Joined to every job's `requirements` with `&&`.",
    ),
    Knob(
        "APPEND_REQ_VANILLA",
        EXPRESSION,
        "",
        CLIENT,
        "Takes the place of `APPEND_REQUIREMENTS` for vanilla jobs.",
    ),
    Knob(
        "SUBMIT_ATTRS",
        LIST,
        "",
        CLIENT,
        "Macros of the config that become attributes of every job.",
    ),
    Knob("SUBMIT_EXPRS", LIST, "", CLIENT, "An older name for `SUBMIT_ATTRS`."),
    Knob(
        "SUBMIT_DEFAULT_SHOULD_TRANSFER_FILES",
        TEXT,
        "",
        CLIENT,
        "`should_transfer_files` for a job that names none; `IF_NEEDED` if unset.",
        choices=("YES", "NO", "IF_NEEDED", "TRUE", "FALSE"),
    ),
    Knob(
        "CONTAINER_SHARED_FS",
        LIST,
        "/cvmfs",
        CLIENT,
        "Folders that every machine sees: a `container_image` under one is not transferred.",
    ),
    Knob(
        "SUBMIT_ALLOW_GETENV",
        BOOLEAN,
        "true",
        CLIENT,
        "Whether `getenv = true` may copy the whole environment.",
    ),
    Knob(
        "WARN_ON_UNUSED_SUBMIT_FILE_MACROS",
        BOOLEAN,
        "true",
        CLIENT,
        "Whether a line of a submit file that nothing reads draws a warning.",
    ),
    Knob(
        "JOB_TRANSFORM_NAMES",
        LIST,
        "",
        SERVER,
        "The transforms that edit each job as it is submitted, in order.",
    ),
    Knob(
        "JOB_TRANSFORM_<name>",
        RULES,
        "",
        SERVER,
        "One [transform](administration.md#rules-for-submissions).",
    ),
    Knob(
        "SUBMIT_REQUIREMENT_NAMES",
        LIST,
        "",
        SERVER,
        "The rules that every job must meet to be queued.",
    ),
    Knob("SUBMIT_REQUIREMENT_<name>", EXPRESSION, "", SERVER, "One such rule."),
    Knob(
        "SUBMIT_REQUIREMENT_<name>_REASON",
        EXPRESSION,
        "",
        SERVER,
        "What the user is told when the rule is not met.",
    ),
    Knob(
        "SUBMIT_REQUIREMENT_<name>_IS_WARNING",
        BOOLEAN,
        "false",
        SERVER,
        "Warn, and queue the job all the same.",
    ),
)

AREA: Final = Area("Submitting jobs", KNOBS)
