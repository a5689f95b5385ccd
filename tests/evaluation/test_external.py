import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import wearwire.api as ww
from tests.support import invoke_json
from wearwire.evaluation import cross_validation
from wearwire.wire.errors import DataError


@pytest.fixture(autouse=True)
def few_baselines(monkeypatch):
    monkeypatch.setattr(cross_validation, "BASELINES", ("majority",))


def hospital(seed, rows=150, classes=("well", "ill")):
    rng = np.random.default_rng(seed)
    y = rng.integers(len(classes), size=rows)
    columns = {"marker": rng.normal(y), "own": rng.normal(y), "sex": rng.choice(["f", "m"], rows)}
    return pd.DataFrame(columns | {"outcome": np.array(classes)[y]})


def test_the_figures_are_those_of_a_model_trained_on_one_source_and_scored_on_the_other(tmp_path):
    a, b = tmp_path / "a.csv", tmp_path / "b.csv"
    hospital(0).to_csv(a, index=False)
    (other := hospital(1, 90).iloc[:, ::-1]).to_csv(b, index=False)
    options = ["--method", "logistic", "--score", "own", "--by", "sex"]
    result = invoke_json("evaluate", a, "--test", b, *options, "--report", tmp_path / "page.html")
    assert (result["split"], result["tested"], result["resampled"]) == ("test", 90, "rows")
    risk, ill = ww.train(a, "logistic", drop="own").predict(b)["risk"], other["outcome"] == "ill"
    assert result["methods"]["logistic"]["auc"] == pytest.approx(roc_auc_score(ill, risk))
    assert result["methods"]["score:own"]["auc"] == pytest.approx(roc_auc_score(ill, other["own"]))
    assert result["subgroups"]["sex"]["f"]["rows"] == (other["sex"] == "f").sum()


def test_classes_are_matched_by_name_and_copies_are_not_trained_on():
    a, b = hospital(0, classes=("b", "c", "d")), hospital(1, classes=("a", "B", "C"))
    b = pd.concat([b, a[a["outcome"] == "b"][:5].assign(outcome="B")])
    result = ww.evaluate(a, "logistic", test=b).to_dict()
    assert result["tested"] == (b["outcome"] != "a").sum()
    assert sum(result["methods"]["logistic"]["confusion"][0]) == (b["outcome"] == "B").sum()
    assert "5 training rows copy a test row" in result["split_reason"]


def test_subjects_over_time_are_replayed_and_resampled():
    def ward(seed, first):
        rng, (who, hour) = np.random.default_rng(seed), np.indices((12, 30)).reshape(2, -1)
        ill = (who % 2 == 0) & (hour > 20)
        vitals = {"pulse": 75 + 40 * ill, "resp": 15 + 9 * ill, "sbp": 125 - 30 * ill}
        vitals = {name: rng.normal(mean, 2) for name, mean in vitals.items()}
        return pd.DataFrame({"who": first + who, "hour": hour} | vitals | {"ill": ill})

    options = {"subject": "who", "time": "hour", "time_unit": "h", "horizon": "3h"}
    result = ww.evaluate(ward(0, 0), "naive-bayes", test=ward(1, 10)[:240], **options).to_dict()
    assert result["resampled"] == "subjects"
    assert result["methods"]["news2-partial"]["episodes"]["episodes"] == 4
    assert any("2 subject(s)" in note for note in result["notes"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"test": hospital(0)}, "holds the rows that are trained on"),
        ({"test": hospital(1).drop(columns="marker")}, "--test: .*lacks.*'marker'"),
        ({"test": hospital(1).drop(columns="outcome")}, "--test: .*outcome"),
        ({"test": hospital(1), "folds": 3}, "cannot go with --test"),
        ({"test": hospital(1), "stream": True}, "cannot go with --stream"),
    ],
)
def test_a_test_source_that_cannot_serve_is_refused(options, message):
    with pytest.raises(DataError, match=message):
        ww.evaluate(hospital(0), "logistic", **options)
