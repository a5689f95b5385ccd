import numpy as np
import pandas as pd
import pytest

import wearwire.api as ww
from tests.states import states_one_by_one
from wearwire.features.inputs import Inputs
from wearwire.inference.signal_quality import judge, new_memory, training_range

RANGES = [(10, 160, 60), (80, 100, np.nan), (0, 9, np.nan)]
INPUTS = Inputs(
    ("pulse", "spo2", "lab"),
    (None,) * 3,
    extremes=(("pulse", 10, 160), ("spo2", 80, 100), ("lab", 0, 9)),
    habits=(("pulse", 1, 0),),
    floors=(("pulse", 60),),
    medians=(("pulse", 80), ("spo2", 95)),
)


def faulty(rng, rows):
    cells = rng.normal([80, 95, 4], [9, 1, 1], (rows, 3)).round()
    cells[rng.random((rows, 3)) < [0.02, 0.02, 0.9]] = np.nan
    for start in rng.integers(rows, size=8):
        part, column = slice(start, start + rng.integers(1, 120)), rng.integers(3)
        fault = rng.integers(4)
        if fault < 2:
            cells[part] = np.nan if fault else cells[start]
        else:
            cells[part, column] = np.nan if fault == 2 else rng.choice([-50, 25, 76, 180, 400])
    return cells


def test_many_rare_tests_do_not_vouch_for_a_subject_whose_sensors_have_gone_blank():
    cells = np.random.default_rng(0).normal(size=(31, 9))
    cells[np.arange(31) % 5 < 4, 1:] = cells[20:] = np.nan
    inputs = Inputs(tuple("abcdefghi"), (None,) * 9)
    usual = new_memory(inputs), training_range(inputs), np.zeros((3, 9))
    assert judge(cells, None, np.zeros(31, int), *usual).states[-2:].tolist() == ["ok", "no signal"]


@pytest.mark.parametrize("seed", range(5))
def test_any_chunks_of_interleaved_subjects_give_the_manuals_verdicts(seed):
    rng = np.random.default_rng(seed)
    subjects = rng.integers(3, size=2400)
    cells, seconds, expected = np.empty((2400, 3)), np.empty(2400), np.empty((2400, 2), object)
    for subject, step in enumerate([0.25, 1, 3600]):
        own = subjects == subject
        cells[own] = faulty(rng, own.sum())
        seconds[own] = step * rng.choice([1, 2, -1], own.sum(), p=[0.9, 0.08, 0.02]).cumsum()
        expected[own] = states_one_by_one(cells[own], seconds[own], RANGES)
    memory, usual = new_memory(INPUTS, 3), (training_range(INPUTS), np.zeros((3, 3)))
    parts = np.split(np.arange(2400), np.unique(rng.integers(1, 2400, 10**seed % 999)))
    found = [judge(cells[p], seconds[p], subjects[p], memory, *usual) for p in parts]
    assert np.concatenate([own.states for own in found]).tolist() == expected[:, 0].tolist()
    assert np.concatenate([own.stale for own in found]).tolist() == expected[:, 1].tolist()
    assert set(expected[:, 0]) == {"ok", "no signal", "out of range"}


@pytest.mark.parametrize(
    ("ends", "near", "far"), [((92, 100), 91, 85), ((66, 113), 58, 45), ((40, 180), 35, 20)]
)
def test_a_little_beyond_a_narrow_range_is_not_far_and_a_wide_one_hides_nothing(ends, near, far):
    inputs = Inputs(("vital",), (None,), extremes=(("vital", *ends),))
    cells, usual = np.repeat([[near], [far]], 20, 0), (training_range(inputs), np.zeros((3, 1)))
    found = judge(cells * 1.0, None, np.zeros(40, int), new_memory(inputs), *usual)
    assert found.states.tolist() == ["ok"] * 22 + ["out of range"] * 18


def test_artefacts_in_training_do_not_make_a_collapse_look_usual():
    rng, hours = np.random.default_rng(0), np.tile(np.arange(40), 30)
    names, well = ["breathing", "spo2", "systolic"], [17, 96, 120]
    table = pd.DataFrame(rng.normal(well, [3, 1.5, 15], (1200, 3)), columns=names)
    table.loc[[100, 500, 900], names] = [0, 30, 25]
    table = table.assign(patient=np.arange(1200) // 40, t=hours, ill=table["systolic"] > 135)
    table["age"] = np.where(table["patient"], 60 + table["patient"], 20)
    options = {"subject": "patient", "time": "t", "time_unit": "h", "label": "ill"}
    model, stay = ww.train(table, "logistic", budget=1, **options), table[:40]
    assert "signal" not in model.predict(stay)
    for name, value in zip(names, (0, 70, 60), strict=True):
        assert set(model.predict(stay.assign(**{name: value}))["signal"][1:]) == {"out of range"}


@pytest.fixture(scope="module")
def stays():
    """A model, and one stay: three vitals, an hour that always ticks, an age and a rare lab."""
    rng, hours = np.random.default_rng(0), np.tile(np.arange(40), 30)
    table = pd.DataFrame(rng.normal(80, 5, (1200, 4)), columns=["a", "b", "c", "lab"])
    table.loc[rng.random(1200) > 0.05, "lab"] = None
    table = table.assign(patient=np.arange(1200) // 40, t=hours, hour=hours, ill=table["a"] > 85)
    table["age"] = 40 + table["patient"]
    options = {"subject": "patient", "time": "t", "time_unit": "h", "label": "ill"}
    return ww.train(table, "logistic", budget=1, **options), table[:40]


def test_predict_says_which_rows_are_not_to_be_believed(stays):
    model, stay = stays
    assert "signal" not in model.predict(stay)
    assert model.predict(stay.assign(b=5))["signal"].tolist() == ["out of range"] * 40
    scored = model.score(stay.assign(a=np.nan, b=np.nan, c=np.nan))
    assert scored.to_frame()["signal"].tolist() == ["ok"] * 10 + ["no signal"] * 30
    assert any("30 rows" in note for note in scored.notes)
