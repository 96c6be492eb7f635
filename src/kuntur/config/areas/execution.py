"""What surrounds a running job: its environment, limits and container."""

from typing import Final

from kuntur.config.knob import BOOLEAN, LIST, PATH, TEXT, WORKER, Area, Knob

KNOBS: Final = (
    Knob(
        "STARTER_JOB_ENVIRONMENT",
        TEXT,
        "",
        WORKER,
        "Variables that every job gets, written as in `environment`. The job's own win.",
    ),
    Knob(
        "JOB_INHERITS_STARTER_ENVIRONMENT",
        BOOLEAN,
        "false",
        WORKER,
        "Whether jobs also get the worker's environment.",
    ),
    Knob(
        "STARTER_NUM_THREADS_ENV_VARS",
        LIST,
        "CUBACORES GOMAXPROCS JULIA_NUM_THREADS MKL_NUM_THREADS NUMEXPR_NUM_THREADS "
        "OMP_NUM_THREADS OMP_THREAD_LIMIT OPENBLAS_NUM_THREADS PYTHON_CPU_COUNT "
        "ROOT_MAX_THREADS TF_LOOP_PARALLEL_ITERATIONS TF_NUM_THREADS",
        WORKER,
        "Variables that are set to the job's number of CPUs.",
    ),
    Knob(
        "BASE_CGROUP",
        TEXT,
        "kuntur",
        WORKER,
        "The cgroup under which jobs run; empty to measure them by polling.",
    ),
    Knob(
        "CGROUP_MEMORY_LIMIT_POLICY",
        TEXT,
        "hard",
        WORKER,
        "With `none`, a job may use more memory than it was given.",
        choices=("hard", "soft", "custom", "none"),
    ),
    Knob(
        "STARTD_ENFORCE_DISK_LIMITS",
        BOOLEAN,
        "false",
        WORKER,
        "Whether a job that uses more disk than it was given is held.",
    ),
    Knob("SINGULARITY", PATH, "", WORKER, "The Apptainer program; found on `PATH` if unset."),
)

AREA: Final = Area("Running jobs", KNOBS)
