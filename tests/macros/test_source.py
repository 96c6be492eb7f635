import pytest

from kuntur.errors import KunturError, Place
from kuntur.macros.source import Lines, pasted_character, read_text

TEXT = "A = año\nB = 2\n"


def logical(text, **options):
    lines = Lines(text, "f")
    return [(line.text, line.place.line) for line in iter(lambda: lines.logical(**options), None)]


@pytest.mark.parametrize(
    "data",
    [
        TEXT.encode(),
        TEXT.encode("utf-8-sig"),
        TEXT.replace("\n", "\r\n").encode("utf-16"),
        ("\ufeff" + TEXT).encode("utf-16-be"),
        TEXT.replace("\n", "\r").encode(),
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, data):
    (tmp_path / "f").write_bytes(data)
    assert read_text(tmp_path / "f") == TEXT


def test_bytes_that_are_not_utf8_are_kept(tmp_path):
    (tmp_path / "f").write_bytes(b"A = a\xf1o")
    assert read_text(tmp_path / "f").encode(errors="surrogateescape") == b"A = a\xf1o"


def test_utf16_without_a_mark_is_named(tmp_path):
    (tmp_path / "f").write_bytes(TEXT.encode("utf-16-le"))
    with pytest.raises(KunturError, match="UTF-16"):
        read_text(tmp_path / "f")


def test_a_missing_file_is_blamed_on_the_line_that_named_it(tmp_path):
    with pytest.raises(KunturError, match=r"main:3: cannot read .*absent"):
        read_text(tmp_path / "absent", Place("main", 3))


def test_a_continued_line_has_the_number_of_its_start():
    assert logical("# c\n\n a \\\n  b\\\nc\nd") == [("a bc", 3), ("d", 6)]


def test_a_comment_inside_a_continued_line_ends_it_only_in_a_config_file():
    assert logical("a \\\n# c\nb") == [("a b", 1)]
    assert logical("a \\\n# c\nb", comment_ends_line=True) == [("a ", 1), ("b", 3)]
    assert logical("a \\\n# c \\\nb", comment_ends_line=True) == [("a b", 1)]


def test_invisible_characters_around_a_line_are_dropped():
    assert logical("a\n\ufeff# joined file\n\u00a0\u00a0b\u200b") == [("a", 1), ("b", 3)]


def test_pasted_characters_are_named_and_accents_are_not():
    assert pasted_character("\u201cx\u201d")[0] == "a curly quote (U+201C)"
    assert pasted_character("año") is None
