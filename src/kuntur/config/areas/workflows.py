"""Workflows. Each is read when a workflow is submitted, and its CONFIG file may set it too."""

from typing import Final

from kuntur.config.knob import BOOLEAN, CLIENT, INTEGER, Area, Knob


def _limit(name: str, default: int, meaning: str) -> Knob:
    return Knob(name, INTEGER, str(default), CLIENT, f"{meaning} 0 is no limit.", minimum=0)


KNOBS: Final = (
    _limit("DAGMAN_MAX_JOBS_SUBMITTED", 0, "The most nodes of a workflow that have jobs at once."),
    _limit("DAGMAN_MAX_JOBS_IDLE", 1000, "With this many jobs idle or held, no node is submitted."),
    _limit("DAGMAN_MAX_PRE_SCRIPTS", 20, "The most PRE scripts of a workflow that run at once."),
    _limit("DAGMAN_MAX_POST_SCRIPTS", 20, "The most POST scripts of a workflow that run at once."),
    _limit("DAGMAN_MAX_HOLD_SCRIPTS", 20, "The most HOLD scripts of a workflow that run at once."),
    Knob(
        "DAGMAN_ALWAYS_RUN_POST",
        BOOLEAN,
        "false",
        CLIENT,
        "Run a node's POST script even if its PRE script has failed.",
    ),
    Knob(
        "DAGMAN_AUTO_RESCUE", BOOLEAN, "true", CLIENT, "Start a workflow from its last rescue file."
    ),
    Knob(
        "DAGMAN_MAX_RESCUE_NUM",
        INTEGER,
        "100",
        CLIENT,
        "The highest number of a rescue file. That one is then written over.",
        minimum=1,
    ),
)

AREA: Final = Area("Workflows", KNOBS)
