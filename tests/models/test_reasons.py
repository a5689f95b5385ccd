import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import wearwire.api as ww
from tests.support import invoke_json
from wearwire.features.inputs import Inputs
from wearwire.inference.reasons import find_reasons, typical_example
from wearwire.wire.errors import DataError


@pytest.fixture(scope="module")
def patients():
    rng = np.random.default_rng(0)
    spo2, pulse = rng.normal(95, 2, 400).round(), rng.normal(80, 10, 400).round()
    smoker = rng.random(400) < 0.3
    ill = (95 - spo2) / 2 + (pulse - 80) / 20 + 1.5 * smoker + rng.logistic(size=400) / 3 > 1
    columns = {"spo2": spo2, "pulse": pulse, "smoker": np.where(smoker, "daily", "never")}
    return pd.DataFrame(columns | {"ill": ill})


@pytest.mark.parametrize("method", ["logistic", "naive-bayes", "os-elm"])
def test_reasons_give_the_input_its_value_and_its_direction(patients, method):
    new = {"spo2": [90, 99, 95], "pulse": [80, 80, 82], "smoker": ["never", "never", "daily"]}
    reasons = ww.train(patients, method).predict(pd.DataFrame(new), reasons=True)["reasons"]
    assert [text.split("; ")[0] for text in reasons] == [
        "spo2 is 90 (low, raises risk)",
        "spo2 is 99 (high, lowers risk)",
        "smoker is daily (raises risk)",
    ]


def test_an_input_that_was_not_measured_is_no_reason_even_where_its_absence_tells(
    patients, tmp_path
):
    patients = patients.assign(spo2=patients["spo2"].mask(patients["ill"] & (patients.index < 300)))
    data, model, out = (tmp_path / name for name in ("data.csv", "model", "out.csv"))
    patients.to_csv(data, index=False)
    ww.train(data, "gradient-boosting").save(model)
    invoke_json("predict", model, data, "--reasons", "--out", out)
    named = pd.read_csv(out)["reasons"].fillna("").str.contains("spo2")
    assert not named[patients["spo2"].isna()].any()
    assert named[patients["spo2"].notna()].any()


def test_a_model_without_typical_values_says_how_to_get_reasons(patients):
    model = ww.train(patients, "naive-bayes")
    model.fitted = replace(model.fitted, typical=None)
    with pytest.raises(DataError, match="train it again"):
        model.predict(patients, reasons=True)


def test_a_risk_at_its_ceiling_still_has_reasons():
    inputs, X = Inputs(("a", "b", "c"), (None,) * 3), np.array([[3.0, 4.0, -1.0]])
    [found] = find_reasons(inputs, np.zeros(3), X, lambda X: (0.1 + X.sum(axis=1) / 5).clip(0, 0.4))
    assert [(reason.input, reason.direction) for reason in found] == [("a", "high"), ("b", "high")]


def test_a_window_is_described_by_its_level_or_its_spread():
    inputs = Inputs(("a", "b", "c"), (None,) * 3, window=32)
    windows = np.random.default_rng(0).normal(size=(40, 32, 3)).astype(np.float32)
    typical = typical_example(inputs, windows)
    assert typical.std(axis=0) == pytest.approx(1, abs=0.1)
    odd = typical * [1, 5, 1] + [0, 0, -3]
    [found] = find_reasons(inputs, typical, odd[None], lambda X: (X**2).mean(axis=(1, 2)) / 20)
    assert [(r.input, r.verb, round(r.value), r.direction) for r in found] == [
        ("b", "varies by", 5, "unsteady"),
        ("c", "averages", -3, "low"),
    ]


def test_history_tells_a_change_from_a_level_and_an_old_value_from_a_new_one():
    def ward(pulse, lactate):
        who, hour = np.indices(pulse.shape).reshape(2, -1)
        columns = {"pulse": pulse.ravel(), "lactate": lactate.ravel(), "ill": hour > 9}
        frame = pd.DataFrame({"who": who, "hour": hour} | columns)
        return ww.load(frame, subject="who", time="hour", time_unit="h")

    rng = np.random.default_rng(0)
    lactate = np.where(np.arange(12) % 3, np.nan, rng.normal(1, 0.1, (20, 12)))
    known = ward(rng.normal(80, 3, (20, 12)), lactate).examples()
    lactate[0] = [5.0] + [np.nan] * 11
    new = ward(np.array([[50.0] * 11 + [85.0]]), lactate[:1]).examples(known.inputs)
    typical = typical_example(known.inputs, known.X)
    [found] = find_reasons(known.inputs, typical, new.X[-1:], lambda X: X[:, :2] @ [0.005, 0.1])
    texts = [re.sub(", raises risk", "", reason.text()) for reason in found]
    assert texts == ["lactate was 5 (high)", "pulse is 85 (rising)"]
