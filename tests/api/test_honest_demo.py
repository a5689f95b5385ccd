"""The served AUC owes nothing to the file's order, or to a label of a moment ago."""

import numpy as np
import pandas as pd
import pytest

import wearwire.api as ww
from tests.support import invoke_json, real_data
from tests.worker.rig import exported
from wearwire.evaluation.cross_validation import MethodSpec, cross_validate, outer_split
from wearwire.models.dataset import Dataset
from wearwire.models.splits import holdout
from wearwire.store.database import Store

ROWS = np.arange(2400)


def noise(repeats=1, jitter=0.0):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(len(ROWS) // repeats, 4)).repeat(repeats, axis=0)
    values += jitter * rng.normal(size=values.shape)
    return pd.DataFrame(values.round(3), columns=list("abcd"))


SORTED = ROWS * 2 // len(ROWS)
NOISE = {
    "sorted": (noise().assign(label=SORTED), {}),
    "in runs": (noise().assign(t=ROWS, label=ROWS // 240 % 2), {"time": "t", "batch_rows": 8}),
    "by person": (noise(6, 0.02).assign(zork=[f"q{n}" for n in ROWS // 6], label=SORTED), {}),
    "copied": (noise(4).assign(label=SORTED), {}),
}


@pytest.mark.parametrize("kind", NOISE)
def test_noise_scores_as_chance_does(kind):
    frame, options = NOISE[kind]
    done = ww.simulate(frame, method="logistic", **options).to_dict()
    assert done["learned"] == done["predictions"] > 600
    assert all(abs((done[key] or 0.5) - 0.5) < 0.12 for key in ("batch_auc", "online_auc"))
    assert abs(done["auc"] - 0.5) < 0.12
    # Only among shuffled, independent rows may a label arrive before another row is scored.
    assert (done["online_auc"] is not None) == (kind == "sorted")


def test_a_sorted_table_scores_as_in_evaluate(saved, tmp_path):
    file = saved(pd.read_csv(real_data("diabetes.csv")).sort_values("Outcome", kind="stable"))
    done = invoke_json("demo", file, "--once", "--method", "logistic", "--dir", tmp_path)
    assert done["auc"] == pytest.approx(0.83, abs=0.04)
    assert invoke_json("status", "--db", tmp_path / "wearwire.db")["auc"] == done["auc"]


def test_a_recording_ends_with_the_figure_of_evaluate():
    frame = noise().cumsum().assign(label=ROWS // 100 % 2)
    done = ww.simulate(frame, method="naive-bayes")
    examples, split = outer_split(ww.load(frame).examples(), 5, 0)
    [result] = cross_validate(examples, split, [MethodSpec("naive-bayes")]).results.values()
    found = done.to_dict()
    assert found["auc"] == pytest.approx(result.predictions.auc()) != found["served_auc"]
    assert f"{found['auc']:.3f}" in done.to_text().splitlines()[-1]


def test_one_stretch_a_class_under_a_drift_is_replayed_with_no_figure():
    notes = []
    frame = noise().cumsum().assign(label=SORTED)
    done = ww.simulate(frame, method="naive-bayes", on_note=notes.append).to_dict()
    assert (done["predictions"], done["auc"]) == (720, None)
    assert any("slow drift" in note for note in notes)


def test_held_labels_do_not_block_a_full_spool():
    frame, options = NOISE["in runs"]
    done = ww.simulate(frame, method="majority", spool_bytes=1000, **options).to_dict()
    assert done["labels_receipted"] == done["sent"] > 600


def test_every_sparse_label_is_an_example_in_training_predict_and_the_worker(tmp_path):
    rng = np.random.default_rng(0)
    marked = np.r_[5, np.sort(rng.choice(np.arange(40, len(ROWS)), 99, replace=False))]
    beats = pd.Series(rng.choice(["N", "V"], 100), marked)
    frame = pd.DataFrame({"lead": rng.normal(size=len(ROWS)).round(3), "beat": beats}, ROWS)
    data = ww.load(frame, label="beat", positive="V", window=32)
    model = ww.train(data, "naive-bayes")
    assert model.to_dict()["rows"] == ww.train(data, "majority", stride=16).to_dict()["rows"] == 99
    assert any("1 more come too early" in note for note in model.notes)
    risks = model.predict(frame[["lead"]])["risk"]
    assert risks[marked[1:]].notna().all()

    done = ww.simulate(data, model, folder=tmp_path).to_dict()
    assert done["learned"] == 99
    with Store(f"sqlite:///{tmp_path / 'wearwire.db'}") as store:
        served = exported(store, "predictions")["batch_risk"]
    assert served == pytest.approx(risks.dropna().to_numpy())


def test_sparse_labels_in_time_are_tested_on_later_rows():
    label = np.where(ROWS % 40 == 39, ROWS // 40 % 2, np.nan)
    data = ww.load(noise().assign(t=ROWS, label=label), time="t", window=256)
    assert holdout(Dataset.of(data.labelled()), 0.3, 0).kind == "time"


def test_labels_on_stretches_keep_their_stride():
    frame = noise().assign(label=np.where(ROWS % 600 < 200, ROWS // 600 % 2, np.nan))
    assert ww.train(frame, "majority", window=32).fitted.inputs.stride == 8
