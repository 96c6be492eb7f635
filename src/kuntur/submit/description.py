"""A submission's commands and macros, as each of its jobs sees them.

A name is either the same for the whole cluster, and expanded once, or a *variable*: a job's
number, a field of its item, or a macro that a later `queue` statement has redefined.
"""

from bisect import bisect_right
from collections.abc import Callable, Mapping, Sequence
from itertools import accumulate
from typing import Final, TypeVar

from kuntur.errors import KunturError, Place
from kuntur.macros import table
from kuntur.macros.expand import Expander, Values, Varying
from kuntur.model.submission import MAX_JOBS, Definition, Submission
from kuntur.submit.rows import fields_of

T = TypeVar("T")

JOB_NUMBERS: Final = frozenset({"process", "procid", "step", "row", "itemindex"})
CLUSTER_NUMBERS: Final = frozenset({"cluster", "clusterid", "jobid"})

COMMENT_FIX: Final = "a # after a value is part of it: put a comment on a line of its own"

_REQUESTS: Final = ("request_", "my.request")
_LONGEST_QUOTED: Final = 200


class Description:
    """The macros of one cluster. `spellings` gives the names that each command may go by."""

    def __init__(
        self,
        submission: Submission,
        spellings: Mapping[str, Sequence[str]],
        *,
        cluster: int,
        now: float,
        owner: str,
        environ: Mapping[str, str],
    ) -> None:
        _require_whole(submission)
        self.submission = submission
        self.owner = owner
        self.environ = environ
        self.knobs = {knob.name.lower(): knob for knob in submission.knobs}
        templates = submission.templates
        self.first_procs = [0, *accumulate(template.jobs for template in templates)]
        self.first_rows = [0, *accumulate(t.items if t.variables else 0 for t in templates)]
        self._item_keys = [[name.lower() for name in t.variables] for t in templates]
        self.item_names = {name.lower(): name for t in templates for name in t.variables}
        self.history: dict[str, list[tuple[int, Definition]]] = {}
        """Each macro's definitions, with the index of the template at which each takes effect."""
        for index, template in enumerate(templates):
            for definition in template.definitions:
                self.history.setdefault(definition.name.lower(), []).append((index, definition))
        self.request_names = {
            key: name for key, name in self.names().items() if key.startswith(_REQUESTS)
        }
        self._presets = {name.lower(): text for name, text in submission.presets.items()} | {
            "cluster": str(cluster),
            "clusterid": str(cluster),
            "jobid": f"{cluster}.$(ProcId)",
        }
        changing = {key for key, past in self.history.items() if not _is_constant(past)}
        self._variables = (JOB_NUMBERS - self.history.keys()) | self.item_names.keys() | changing
        self._redefined = sorted(self._variables & self.history.keys())
        self._inherited: tuple[int, dict[str, str]] = (-1, {})
        self._spellings = spellings
        # Nearly all commands are absent, and each submission asks for every one.
        lacks = (self.history.keys() | self.item_names.keys()).isdisjoint
        self.bound: dict[str, str | Varying] = {
            command: "" for command, names in spellings.items() if lacks(names)
        }
        self.expander = Expander(
            self._lookup, variables=self._variables, environ=environ, cwd=submission.cwd, now=now
        )

    def names(self) -> dict[str, str]:
        """Every name that the user defined, by its lower case."""
        return self.item_names | {key: past[0][1].name for key, past in self.history.items()}

    def spellings(self, command: str) -> list[str]:
        """The names under which the user gave this command."""
        known = self._spellings.get(command, (command,))
        return [key for key in known if key in self.history or key in self.item_names]

    def job(self, proc: int) -> "Job":
        if not 0 <= proc < self.first_procs[-1]:
            raise KunturError(f"this submission has no job {proc}")
        index = bisect_right(self.first_procs, proc) - 1
        template = self.submission.templates[index]
        item, step = divmod(proc - self.first_procs[index], template.repeat)
        number, row = str(proc), str(template.first_row + item * template.row_step)
        values = {
            "process": number,
            "procid": number,
            "step": str(step),
            "row": row,
            "itemindex": row,
        }
        if self._redefined:
            values |= self._texts_at(index)
        if keys := self._item_keys[index]:
            text = self.submission.rows[self.first_rows[index] + item]
            values.update(zip(keys, fields_of(text, len(keys)), strict=True))
        return Job(self, proc, index, values)

    def definition(self, key: str, index: int) -> Definition | None:
        """What sets a macro for the jobs of the template at `index`."""
        if key in self._item_keys[index]:
            return Definition(self.item_names[key], "", self.submission.templates[index].place)
        past = self.history.get(key, [])
        position = bisect_right(past, index, key=lambda entry: entry[0])
        return past[position - 1][1] if position else None

    def bind(self, command: str) -> str | Varying:
        options = [self.expander.bind(f"$({key})") for key in self.spellings(command)]
        fixed = [option.strip() for option in options if isinstance(option, str)]
        bound: str | Varying
        if len(fixed) == len(options):
            bound = next(filter(None, fixed), "")
        elif len(options) == 1:
            bound = options[0]
        else:
            bound = _first_of(options)
        self.bound[command] = bound
        return bound

    def _texts_at(self, index: int) -> dict[str, str]:
        if self._inherited[0] != index:
            found = ((key, self.definition(key, index)) for key in self._redefined)
            self._inherited = index, {key: known.text for key, known in found if known}
        return self._inherited[1]

    def _lookup(self, key: str) -> table.Definition | None:
        if past := self.history.get(key):
            definition = past[0][1]
            return table.Definition(definition.name, definition.text, definition.place)
        return table.Definition(key, self._presets[key]) if key in self._presets else None


class Job:
    """One job's commands. `read_varying` collects those that may differ for another job."""

    __slots__ = ("description", "index", "proc", "read_varying", "values")

    def __init__(self, description: Description, proc: int, index: int, values: Values) -> None:
        self.description = description
        self.proc = proc
        self.index = index
        self.values = values
        self.read_varying: set[str] = set()

    @property
    def submission(self) -> Submission:
        return self.description.submission

    def text(self, command: str) -> str:
        """A command's expanded value; empty if it is not set."""
        description = self.description
        bound = description.bound.get(command)
        if bound is None:
            bound = description.bind(command)
        if isinstance(bound, str):
            return bound
        self.read_varying.add(command)
        # Seeded for each command, so that its draws do not depend on what else is evaluated.
        description.expander.reseed((description.submission.seed, self.proc, command))
        try:
            return bound(self.values).strip()
        except KunturError as error:
            error.place = error.place or self.place(command)
            raise

    def read(self, command: str, convert: Callable[[str], T]) -> T | None:
        """A command's value; None if it is not set. A mistake in it is given its line."""
        if not (text := self.text(command)):
            return None
        try:
            return convert(text)
        except KunturError as error:
            raise self.mistake(command, error.problem, error.fix) from error

    def varies(self, command: str) -> bool:
        """Asking does not count as reading: a rule can stay the same for all jobs by asking."""
        bound = self.description.bound.get(command)
        return not isinstance(self.description.bind(command) if bound is None else bound, str)

    def fixed_text(self, command: str) -> str:
        """The value if all jobs have the same, and otherwise nothing."""
        return "" if self.varies(command) else self.text(command)

    def knob(self, name: str, convert: Callable[[str], T]) -> T | None:
        if (knob := self.description.knobs.get(name.lower())) is None:
            return None
        try:
            return convert(knob.text)
        except KunturError as error:
            problem = f"{name} = {_shortened(knob.text)}: {error.problem}"
            raise KunturError(problem, fix=error.fix, place=knob.place) from error

    def definition(self, command: str) -> Definition | None:
        found = (
            self.description.definition(key, self.index)
            for key in self.description.spellings(command)
        )
        return next(filter(None, found), None)

    def place(self, command: str) -> Place:
        definition = self.definition(command)
        return definition.place if definition else self.submission.templates[self.index].place

    def quoted(self, command: str) -> str:
        """The command as the user wrote it, with its macros expanded."""
        definition = self.definition(command)
        name = definition.name if definition else command
        return f"{written_name(name)} = {_shortened(self.text(command))}"

    def mistake(self, command: str, problem: str, fix: str = "") -> KunturError:
        fix = COMMENT_FIX if " #" in self.text(command) else fix
        return KunturError(f"{self.quoted(command)}: {problem}", fix=fix, place=self.place(command))


def written_name(name: str) -> str:
    """`MY.Attr` is kept for `+Attr`, which is how most people write it."""
    return "+" + name[3:] if name[:3] == "MY." else name


def _shortened(text: str) -> str:
    return text if len(text) <= _LONGEST_QUOTED else text[:_LONGEST_QUOTED] + "..."


def _is_constant(past: Sequence[tuple[int, Definition]]) -> bool:
    first_index, first = past[0]
    return first_index == 0 and all(later.text == first.text for _, later in past)


def _first_of(options: Sequence[str | Varying]) -> Varying:
    def first(values: Values) -> str:
        texts = (option if isinstance(option, str) else option(values) for option in options)
        return next(filter(str.strip, texts), "")

    return first


def _require_whole(submission: Submission) -> None:
    """The server gets submissions from clients that it cannot trust to be ours."""
    templates = submission.templates
    if not templates or any(template.repeat < 1 or template.items < 1 for template in templates):
        raise KunturError("the submission has a `queue` statement that makes no job")
    if submission.jobs > MAX_JOBS:
        raise KunturError(f"a submission may hold at most {MAX_JOBS:,} jobs", fix="split it")
    if len(submission.rows) != submission.expected_rows:
        raise KunturError(
            f"the submission has {len(submission.rows):,} of its {submission.expected_rows:,} items"
        )
