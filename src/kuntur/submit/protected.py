"""The attributes that only the pool may set."""

from typing import Final

from kuntur.errors import KunturError, Place

PROTECTED: Final = frozenset(
    name.lower()
    for name in (
        # Who the job is, and whose. Rights and accounting rest on these.
        "ClusterId",
        "ProcId",
        "GlobalJobId",
        "MyType",
        "TargetType",
        "Owner",
        "User",
        "OsUser",
        "KunturSubmitHost",
        "KunturPrivateAttrs",
        # The queue's record of the job.
        "JobStatus",
        "LastJobStatus",
        "QDate",
        "EnteredCurrentStatus",
        "CompletionDate",
        "RemoteHost",
        "LastRemoteHost",
        "KunturCause",
        "KunturCauseSummary",
        "KunturFailedOn",
        "KunturStartsAt",
        "KunturUnmakeable",
    )
)
"""Lower-case names that neither a `+Attr` line nor an edit may set."""


def refuse_protected(attribute: str, place: Place | None = None) -> None:
    if attribute.lower() in PROTECTED:
        fix = "use another name"
        if attribute.lower() == "jobstatus":
            fix = "use `hold = true`, `kuntur hold`, `kuntur release` or `kuntur rm`"
        raise KunturError(f"{attribute} is set by the pool alone", fix=fix, place=place)
