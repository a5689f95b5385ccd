import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import wearwire.api as ww
from wearwire.evaluation.scores import news2_score
from wearwire.wire.errors import DataError

NORMAL = {"Resp": 16, "SpO2": 98, "SBP": 120, "HR": 70, "Temp": 37.0}
# The chart of the Royal College of Physicians, at both edges of every band.
CHART = {
    "Resp": {8: 3, 9: 1, 11: 1, 12: 0, 20: 0, 21: 2, 24: 2, 25: 3},
    "SpO2": {91: 3, 92: 2, 93: 2, 94: 1, 95: 1, 96: 0},
    "SBP": {90: 3, 91: 2, 100: 2, 101: 1, 110: 1, 111: 0, 219: 0, 220: 3},
    "HR": {40: 3, 41: 1, 50: 1, 51: 0, 90: 0, 91: 1, 110: 1, 111: 2, 130: 2, 131: 3},
    "Temp": {35.0: 3, 35.1: 1, 36.0: 1, 36.1: 0, 38.0: 0, 38.1: 1, 39.0: 1, 39.1: 2},
    "on_oxygen": {"no": 0, "yes": 2},
    "ACVPU": {"A": 0, "C": 3, "Voice": 3, "P": 3, "U": 3},
}


def news2(rows, over_time=False, **options):
    table = ww.load(pd.DataFrame(rows), no_label=True, **options).table
    return news2_score([table.read()], over_time)


def test_news2_follows_the_chart():
    normal = NORMAL | {"on_oxygen": "no", "ACVPU": "A"}
    cases = [(name, *band) for name, bands in CHART.items() for band in bands.items()]
    score = news2([normal | {name: value} for name, value, _ in cases])
    assert score.name == "news2"
    assert score.values.tolist() == [points for *_, points in cases]
    assert "Royal College of Physicians" in score.notes[0]


def test_news2_reads_other_names_and_units_and_says_what_it_lacks():
    columns = {
        "Heart Rate (bpm)": [70, 135, 0],
        "oxygen_saturation": [0.98, 0.91, 0],
        "temp_F": [98.6, 102.6, 98.6],
        "RESP": [0.2, -0.4, 0.7],
        "FiO2": [0.21, 0.4, None],
    }
    score = news2(columns)
    assert (score.name, score.values.tolist()) == ("news2-partial", [0, 3 + 3 + 2 + 2, 0])
    assert "lacks respiration rate, systolic pressure, consciousness" in score.notes[0]
    assert news2({"HR": [70, 80], "TEMP": [31.5, 32.0], "SpO2": [97, 98]}) is None


def test_news2_carries_values_forward_within_a_subject_alone():
    columns = {"who": list("aaabb"), "HR": [None, 135, None, None, 95], "Resp": 16, "SBP": 120}
    assert news2(columns, True, subject="who").values.tolist() == [0, 3, 3, 0, 1]
    assert news2(columns, False, subject="who").values.tolist() == [0, 3, 0, 0, 1]


@pytest.fixture(scope="module")
def patients():
    rng = np.random.default_rng(0)
    ill = rng.random(200) < 0.4
    vitals = {"pulse": 80 + 25 * ill, "resp_rate": 17 + 5 * ill, "sbp": 125 - 20 * ill}
    vitals = {name: rng.normal(mean, 0.15 * mean).round() for name, mean in vitals.items()}
    return pd.DataFrame(vitals | {"reserve": rng.normal(size=200) - 9 * ill, "ill": ill})


def test_a_score_is_a_baseline_in_its_own_direction_and_no_input(patients):
    result = ww.evaluate(patients, "logistic", score="reserve", folds=2).to_dict()["methods"]
    assert result["score:reserve"]["auc"] == roc_auc_score(patients["ill"], -patients["reserve"])
    assert 0.7 < result["news2-partial"]["auc"] < result["logistic"]["auc"] < 0.99
    assert {"score:reserve", "news2-partial"} < result["logistic"]["auc_minus"].keys()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"score": "absent"}, "no such column"),
        ({"score": "ill"}, "is the label"),
        ({"score": "pulse", "category": "pulse"}, "is a number"),
        ({"score": "pulse", "stream": True}, "cannot go with --stream"),
    ],
)
def test_a_score_that_cannot_be_measured_is_refused(patients, options, message):
    with pytest.raises(DataError, match=message):
        ww.evaluate(patients, "logistic", **options)
