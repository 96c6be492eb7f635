"""Making job N of a submission, as a pure function."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Final, NamedTuple

from kuntur.classad.ad import Ad
from kuntur.classad.syntax import Literal
from kuntur.errors import Place
from kuntur.model.submission import Submission
from kuntur.submit.commands.table import SPELLINGS, rules_for
from kuntur.submit.description import Description, written_name
from kuntur.submit.rule import Attributes, Rule

# Where a rule has several commands and attributes, and the first command that is set would be the
# wrong one to cite.
_CITED: Final = {
    "onexithold": ["on_exit_hold"],
    "onexitremove": ["on_exit_remove", "max_retries", "retry_until", "success_exit_code"],
    "jobmaxretries": ["max_retries", "retry_until", "success_exit_code"],
    "jobsuccessexitcode": ["success_exit_code"],
    "whentotransferoutput": ["when_to_transfer_output"],
    "transferexecutable": ["transfer_executable"],
    "acctgroupuser": ["accounting_group_user"],
    "deferralwindow": ["deferral_window"],
    "deferralpreptime": ["deferral_prep_time"],
    "arguments": ["arguments", "shell"],
    "gpusmincapability": ["gpus_minimum_capability"],
    "gpusmaxcapability": ["gpus_maximum_capability"],
    "gpusminmemory": ["gpus_minimum_memory"],
    "gpusminruntime": ["gpus_minimum_runtime"],
}


class Origin(NamedTuple):
    """The line that set an attribute, in the user's words: request_memory, 96 GB, train.sub:4."""

    command: str
    text: str
    place: Place


class JobFactory:
    """A job's ad is `differences(proc)` over `shared`, with its ProcId.

    Whatever a client sent, a factory raises only KunturError.
    """

    def __init__(
        self,
        submission: Submission,
        cluster: int,
        submitted_at: int,
        *,
        owner: str = "",
        environ: Mapping[str, str] | None = None,
    ) -> None:
        """`environ` is for the client, which has yet to learn what the jobs read of its own."""
        self.count = submission.jobs
        self.description = Description(
            submission,
            SPELLINGS,
            cluster=cluster,
            now=submitted_at,
            owner=owner or submission.login,
            environ=submission.environ if environ is None else environ,
        )
        self._rules = rules_for(self.description)
        made, varying = self._try_on_first_job()
        self.varying = frozenset(varying)
        """The attributes that can differ between jobs, in lower case. `shared` has none of them."""
        self.varying_rules = [rule for rule in self._rules if _sets_any(rule, varying)]
        self.shared = Ad({"MyType": "Job", "TargetType": "Machine", "ClusterId": cluster})
        self.shared["JobSubmitFile"] = submission.file
        self.shared.update({name: made[name] for name in made if name.lower() not in varying})
        self._plans: dict[frozenset[str], list[Rule]] = {}

    def differences(self, proc: int, only: frozenset[str] | None = None) -> Attributes:
        """The varying attributes of one job, or those of them that `only` names in lower case."""
        rules = self.varying_rules if only is None else self._plan(only)
        if not rules:
            return {}
        job = self.description.job(proc)
        made: Attributes = {}
        for rule in rules:
            made |= rule.make(job)
        return {
            name: value.value if type(value) is Literal else value
            for name, value in made.items()
            if only is None or name.lower() in only
        }

    def from_environment(self) -> list[str]:
        """The attributes that `$ENV()` may have shaped, in lower case."""
        from kuntur.submit.secrets import from_environment

        return from_environment(self.description, self._rules)

    def origin(self, attribute: str, proc: int = 0) -> Origin | None:
        """None for an attribute that the user did not write, such as a default request."""
        key = attribute.lower()
        job = self.description.job(proc)
        setters = [rule for rule in self._rules if _sets_any(rule, {key})]
        commands = _CITED.get(key) or [name for rule in setters for name in rule.names]
        for command in (f"my.{key}", *commands):
            if (text := job.text(command)) and (definition := job.definition(command)):
                return Origin(written_name(definition.name), text, definition.place)
        return None

    def _try_on_first_job(self) -> tuple[Attributes, set[str]]:
        """A rule that reads nothing that varies for one job reads the same for every job."""
        job = self.description.job(0)
        made: Attributes = {}
        varying: set[str] = set()
        for rule in self._rules:
            job.read_varying.clear()
            made |= rule.make(job)
            if job.read_varying:
                varying.update(map(str.lower, rule.attributes))
        # Rules that set one attribute run together, so that the later still wins.
        for rule in self._rules:
            if _sets_any(rule, varying):
                varying.update(map(str.lower, rule.attributes))
        return made, varying

    def _plan(self, only: frozenset[str]) -> list[Rule]:
        if (rules := self._plans.get(only)) is None:
            if len(self._plans) >= 64:
                self._plans.clear()
            rules = self._plans[only] = [r for r in self.varying_rules if _sets_any(r, only)]
        return rules


def _sets_any(rule: Rule, keys: frozenset[str] | set[str]) -> bool:
    return bool(keys) and not _lowered(rule.attributes).isdisjoint(keys)


@lru_cache(maxsize=1024)
def _lowered(names: tuple[str, ...]) -> frozenset[str]:
    return frozenset(map(str.lower, names))
