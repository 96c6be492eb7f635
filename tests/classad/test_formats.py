import json

import pytest

from kuntur.classad.ad import Ad
from kuntur.classad.formats import json_object, read_ads, write_json, write_old
from kuntur.classad.parser import ParseError, parse

TWO_ADS = [Ad({"A": 1, "B": "x]"}), Ad({"C": parse("A + 1")})]
TEXTS = [
    'A = 1\nB = "x]"\n\nC = A + 1\n',
    '\n-- Schedd: submit\n# note\n A=1 # one\n\tB = "x]"  \n*** Offset = 0\n\n\nC = A + 1',
    '[A = 1; B = "x]"]\n// second\n[C = A + 1 /* ] */]',
    '{\n[A = 1; B = "x]"]\n,\n[C = A + 1]\n}\n',
    '[\n{"A": 1, "B": "x]"}\n,\n{"C": "\\/Expr(A + 1)\\/"}\n]\n',
    '// note\n{"A": 1, "B": "x]"}\n{"C": "/Expr(A + 1)/"}\n',
]


@pytest.mark.parametrize("text", TEXTS)
def test_each_form_is_recognised_and_read(text):
    assert list(read_ads(text)) == TWO_ADS


@pytest.mark.parametrize("text", TEXTS)
@pytest.mark.parametrize("line_end", ["\r\n", "\r"])
def test_a_byte_order_mark_and_other_line_ends_change_nothing(text, line_end):
    assert list(read_ads("\ufeff" + text.replace("\n", line_end))) == TWO_ADS


@pytest.mark.parametrize("text", ["", " \n", "# nothing\n", "\ufeff"])
def test_a_text_may_hold_no_ad(text):
    assert list(read_ads(text)) == []


@pytest.mark.parametrize(
    "text",
    [
        "A = 1\n\nB = 1 +\n",
        "A = 1\nB = 2\nnonsense\n",
        "A = 1\nB = 2\n'C'\n",
        "[A = 1]\n[B = 2;\n C = ]\n",
        "[A = 1]\n\nnonsense",
        '[{"A": 1},\n{"B":\n nonsense}]',
        '{"A": 1}\n\n{"B": "/Expr(1 +)/"}',
        '{"A": 1}\n\n{"B": "\\u0000"}',
    ],
)
def test_a_mistake_is_reported_with_its_line(text):
    with pytest.raises(ParseError, match=r"^jobs\.ads:3: "):
        list(read_ads(text, file="jobs.ads"))


def test_the_old_form_reads_back():
    ad = Ad({"Path": "C:\\dir\\", "Odd name": 0.25, "Test": parse('a =?= "x" && !b')})
    assert list(read_ads(write_old(ad))) == [ad]


def test_json_holds_literals_as_data_and_the_rest_as_text():
    ad = Ad({"N": parse("{1, [a = undefined], x}"), "S": "é"})
    expected = {"N": [1, {"a": None}, "/Expr(x)/"], "S": "é"}
    assert json.loads(write_json(ad)) == json_object(ad) == expected
