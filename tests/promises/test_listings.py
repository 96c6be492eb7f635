import pytest
from msgspec import Struct, defstruct

from tests.promises.listings import LISTINGS, promised
from tests.promises.shapes import Shapes


@pytest.mark.parametrize("name", LISTINGS)
def test_all_that_was_promised_is_there_and_nothing_is_added_by_accident(name):
    present, listed = set(LISTINGS[name]()), promised(name)
    gone, new = "\n".join(sorted(listed - present)), "\n".join(sorted(present - listed))
    assert not gone, f"a release has promised these (see docs/contributing.md):\n{gone}"
    assert not new, f"to promise these for ever, run `python -m tests.promises`:\n{new}"


def lines_of(fields, name="Stop", **options):
    shapes = Shapes(read=True)
    shapes.add("stored", defstruct(name, fields, **({"array_like": True, "tag": True} | options)))
    return shapes.lines


class Other(Struct):
    pass


AT, CODE, FAST = ("at", float), ("code", int, 0), ("fast", bool, False)


@pytest.mark.parametrize(
    ("later", "is_safe"),
    [
        (lines_of([AT, CODE, FAST]), True),
        (lines_of([AT, ("code", int | Other, 0)]), True),
        (lines_of([AT, FAST, CODE]), False),
        (lines_of([AT]), False),
        (lines_of([AT, ("code", int)]), False),
        (lines_of([AT, ("code", int, 1)]), False),
        (lines_of([AT, ("code", str, "")]), False),
        (lines_of([AT, CODE], tag="Halt"), False),
        (lines_of([AT, CODE], array_like=False), False),
    ],
)
def test_a_line_goes_only_if_what_was_stored_would_be_misread(later, is_safe):
    assert (lines_of([AT, CODE]) <= later) is is_safe
