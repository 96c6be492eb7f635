"""The shortcuts over many slots, held to the plain evaluator."""

import random

import pytest

from kuntur.classad.ad import Ad
from kuntur.classad.parser import parse
from kuntur.classad.reference import evaluate
from kuntur.classad.values import truth
from kuntur.core.matching.reach import Vocabulary
from kuntur.core.matching.survey import Survey
from kuntur.core.slots import Slot, Slots
from kuntur.model.machines import SlotSpec

ODD = [True, False, "text", 2**53 + 1, float(2**53), {"expr": "error"}, {"expr": "Wish + 1"}, None]


def pool_of(dice, count):
    slots, vocabulary = Slots(), Vocabulary()
    for number in range(count):
        attrs = {
            "Size": dice.choice([dice.randrange(60), dice.uniform(0, 60), dice.choice(ODD)]),
            "Host": dice.choice([f"n{number}", f"N{number % 40}", dice.choice(ODD)]),
            "Kind": dice.choice([0, 1, 1.0, True, "a", "A", None]),
        }
        present = {name: value for name, value in attrs.items() if value is not None}
        slot = Slot("machine", SlotSpec(f"slot{number}", True, {"Cpus": 1}, present))
        slots.add(slot)
        vocabulary.learn_ad(slot.ad)
    for slot in dice.sample(list(slots.each(-1)), count // 10):
        slots.remove(slot)
    return slots, vocabulary


def clause(dice, depth=2):
    if depth and dice.random() < 0.5:
        return f"({clause(dice, depth - 1)} {dice.choice(['&&', '||'])} {clause(dice, depth - 1)})"
    name = dice.choice(["", "", "MY.", "TARGET."]) + dice.choice(["Size", "Host", "Kind", "Wish"])
    mine = dice.choice([name, name, name, f"({name} ?: 7)", f"{name} * -1", f"({name} ?: Size)"])
    other = dice.choice(
        ["30", "30.5", '"n7"', '"N7"', "Wish", "Size", "undefined", "time()", "true"]
    )
    op = dice.choice(["<", "<=", ">", ">=", "==", "!=", "=?=", "=!="])
    return dice.choice([f"{mine} {op} {other}", f"{other} {op} {mine}", name, f"!({mine} {op} 9)"])


@pytest.mark.parametrize("seed", range(4))
def test_a_survey_agrees_with_evaluating_every_slot(seed):
    dice = random.Random(seed)
    slots, vocabulary = pool_of(dice, 150)
    survey = Survey(slots, vocabulary)
    for _ in range(200):
        expr, in_job, now = parse(clause(dice)), dice.random() < 0.5, dice.choice([20, 40])
        job = Ad(dice.choice([{"Wish": 25}, {"Wish": "n9"}, {"Wish": 3, "Size": 31}, {}]))
        among = slots.all & dice.choice([-1, dice.getrandbits(150)])
        expected = sum(
            slot.bit
            for slot in slots.each(among)
            if truth(evaluate(expr, *((job, slot.ad) if in_job else (slot.ad, job)), now))
        )
        assert survey.passing(expr, in_job, job, among, now) == expected, (expr, in_job, job)


def test_thresholds_and_names_take_a_few_evaluations_of_many_slots():
    slots, vocabulary = Slots(), Vocabulary()
    for number in range(2000):
        spec = SlotSpec(f"slot{number}", True, {"Disk": number}, {"Machine": f"n{number}"})
        slots.add(slot := Slot("machine", spec))
        vocabulary.learn_ad(slot.ad)
    survey = Survey(slots, vocabulary)
    expr = parse('Disk >= Wish || Machine == "N7"')
    assert survey.passing(expr, True, Ad({"Wish": 1500}), slots.all, 0).bit_count() == 501
    assert survey.evaluations < 25
