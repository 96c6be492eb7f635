import doctest
import re
from pathlib import Path

from kuntur import classad
from kuntur.classad import limits
from kuntur.classad.functions.table import all_functions

PAGE = Path(__file__).parents[2] / "docs" / "classads.md"


def test_the_example_runs():
    result = doctest.testfile(str(PAGE), module_relative=False, encoding="utf-8")
    assert result.attempted
    assert not result.failed


def test_every_function_and_public_name_is_listed():
    listed = set(re.findall(r"`(\w+)`", PAGE.read_text("utf-8").lower()))
    assert {*all_functions(), *map(str.lower, classad.__all__)} <= listed


def test_the_limits_are_those_of_the_code():
    stated = re.findall(r"\| ([\d,]+) \|$", PAGE.read_text("utf-8"), re.MULTILINE)
    assert [int(number.replace(",", "")) for number in stated] == [
        limits.MAX_TEXT,
        limits.MAX_TOKENS,
        limits.MAX_NAME,
        limits.MAX_NESTING,
        limits.MAX_STEPS,
        limits.MAX_DEPTH,
        limits.MAX_PATTERN,
        limits.MATCH_LIMITS[-1],
    ]
