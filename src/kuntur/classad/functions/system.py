"""Functions on environments and users."""

import re
from collections.abc import Mapping

from kuntur.classad.evaluation import Evaluation
from kuntur.classad.functions.table import builtin
from kuntur.classad.values import ERROR, UNDEFINED, Val


def _environment_text(variables: Mapping[str, str]) -> str:
    def quoted(run: re.Match[str]) -> str:
        return "'" + run[0].replace("'", "''") + "'"

    return " ".join(
        re.sub(r"[ \t\r\n']+", quoted, f"{name}={variables[name]}") for name in sorted(variables)
    )


def _assign(variables: dict[str, str], assignments: list[str]) -> bool:
    for assignment in assignments:
        name, equals, value = assignment.partition("=")
        if not name or not equals:
            return False
        variables[name] = value
    return True


@builtin("envV1ToV2", takes="evaluation")
def convert_environment(run: Evaluation, text: Val) -> Val:
    if type(text) is not str:
        return UNDEFINED if text is UNDEFINED else ERROR
    run.charge(len(text) // 2)
    variables: dict[str, str] = {}
    assignments = [item for part in re.split(r"[;\n]", text) if (item := part.lstrip(" \t\r"))]
    return _environment_text(variables) if _assign(variables, assignments) else ERROR


@builtin("mergeEnvironment", takes="evaluation")
def merge_environments(run: Evaluation, *texts: Val) -> Val:
    variables: dict[str, str] = {}
    for text in texts:
        if text is UNDEFINED:
            continue
        if type(text) is not str or text.count("'") % 2:
            return ERROR
        run.charge(len(text) // 2)
        words = re.findall(r"(?:'[^']*+'|[^ \t\r\n']++)++", text)
        unquoted = [
            re.sub(r"'((?:[^']|'')*+)'", lambda found: found[1].replace("''", "'"), word)
            for word in words
        ]
        if not _assign(variables, unquoted):
            return ERROR
    return _environment_text(variables)


@builtin("userHome")
def user_home(user: Val, default: Val = UNDEFINED) -> Val:
    """Always the default, as in HTCondor unless it is told otherwise: a look-up may block."""
    if type(default) is str:
        return default
    return UNDEFINED if type(user) is str or user is UNDEFINED else ERROR


@builtin("userMap")
def user_map(name: Val, user: Val, preferred: Val = UNDEFINED, default: Val = UNDEFINED) -> Val:
    """A pool has no map sets, so no user is found in one."""
    known = all(type(value) is str or value is UNDEFINED for value in (name, user))
    return default if known or default is not UNDEFINED else ERROR
