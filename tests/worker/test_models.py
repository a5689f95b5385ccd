from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from tests.support import invoke, invoke_json
from tests.worker.rig import SCHEMA, cut, save_model, vitals
from wearwire.models import model_file
from wearwire.models.dataset import Dataset
from wearwire.models.training import train
from wearwire.store import versions
from wearwire.wire.batch import Batch
from wearwire.wire.errors import DataError
from wearwire.wire.schema import Schema
from wearwire.worker.schedule import reason_to_train
from wearwire.worker.trainer import retrain


def shifted(rows, start):
    """Now a low pulse means ill."""
    batch = vitals(rows, seed=start, start=start)
    return Batch(SCHEMA, (*batch.arrays[:-1], 1 - batch["state"]))


def feed(rig, batch, first):
    for seq, part in enumerate(cut(batch, 100), first):
        rig.send([part], first=seq)
        rig.upkeep(after=1)
    rig.upkeep()


def reason(rig):
    (group,) = rig.worker.registry
    return reason_to_train(group, rig.settings, rig.now)


def train_now(rig):
    return retrain(rig.store, 1, reason(rig) or "schedule", "logistic", None, 0)


@pytest.mark.parametrize("frame_rows", [5, 64])
@pytest.mark.parametrize("windows", [{}, {"window": 16, "stride": 6}])
def test_batch_risks_equal_predicts_whatever_the_frames(start, tmp_path, frame_rows, windows):
    ill = np.arange(900) // 60 % 2 == 1
    model = save_model(tmp_path / "m", vitals(900, seed=3, ill=ill), **windows)
    # A gap in time, and then a clock that starts again.
    sent = Batch.concat([vitals(70, 1), vitals(90, 2, start=500), vitals(75, 3)])
    rig = start(model=tmp_path / "m")
    for seq, batch in enumerate(cut(sent, frame_rows)):
        rig.send([batch], first=seq)
        if seq % 7 == 2:
            rig.crash()
    expected, made = model.score_rows(sent)[:, 1], rig.table("predictions")
    assert (made["seq"] * frame_rows + made["row"]).tolist() == np.flatnonzero(
        ~np.isnan(expected)
    ).tolist()
    np.testing.assert_allclose(made["batch_risk"], expected[~np.isnan(expected)], atol=1e-6)


def test_a_cold_start_trains_and_later_predictions_carry_the_version(rig):
    feed(rig, vitals(100), 0)
    assert reason(rig) is None
    feed(rig, vitals(200, 1, start=100), 1)
    assert reason(rig) == "cold start"
    assert train_now(rig) == 1
    feed(rig, vitals(100, 2, start=300), 3)
    made = rig.table("predictions")
    assert made.missing("model_version").tolist() == [True] * 300 + [False] * 100
    assert roc_auc_score(made["label"][300:] == "ill", made["batch_risk"][300:]) > 0.95
    assert reason(rig) is None
    rig.assert_sums_match_the_store()


def test_after_a_shift_the_served_risk_recovers_and_a_better_model_is_promoted(start, model_path):
    rig = start(model=model_path)
    feed(rig, vitals(1500), 0)
    assert reason(rig) is None
    feed(rig, shifted(2000, 1500), 15)
    late = rig.table("predictions").take(slice(-1000, None))
    assert roc_auc_score(late["label"] == "ill", late["risk"]) > 0.95
    assert roc_auc_score(late["label"] == "ill", late["batch_risk"]) < 0.1
    assert reason(rig) == "drift in the error"
    train_now(rig)
    new, old = invoke_json("models", "--db", rig.url)["models"]
    assert (new["serving"], old["serving"]) == (True, False)
    assert new["loss"] < new["rival_loss"]

    feed(rig, shifted(100, 3500), 35)
    invoke_json("models", "--db", rig.url, "--serve", 1)
    rig.crash()
    feed(rig, shifted(100, 3600), 36)
    assert rig.table("predictions")["model_version"][[-101, -1]].tolist() == [2, 1]
    assert invoke("models", "--db", rig.url, "--serve", 9).exit_code == 2


def test_a_model_that_is_no_better_is_kept_but_not_served(start, model_path):
    rig = start(model=model_path)
    feed(rig, vitals(400), 0)
    retrain(rig.store, 1, "schedule", "majority", None, 0)
    new, old = invoke_json("models", "--db", rig.url)["models"]
    assert (new["promoted"], old["serving"]) == (False, True)


def test_retraining_keeps_a_models_settings_and_budget_but_not_its_cluster(start, tmp_path):
    settings = {"fusion": "product", "n_centres": 8}
    model = train(Dataset.of(vitals(200, 9)), "ensvm", budget=2, settings=settings)
    elsewhere = settings | {"scheduler": "no such address"}
    model_file.save(replace(model, settings=elsewhere), tmp_path / "m")
    rig = start(model=tmp_path / "m")
    feed(rig, vitals(400), 0)
    version = retrain(rig.store, 1, "schedule", "ensvm", None, 0)
    with rig.store.read() as db:
        new = model_file.loads(versions.file(db, version))
    assert (new.settings, new.budget, len(new.history)) == (settings, 2, 2)


def test_models_are_compared_only_on_rows_that_neither_trained_on(rig):
    feed(rig, vitals(400), 0)
    train_now(rig)
    with pytest.raises(DataError, match="too few new labels"):
        train_now(rig)


def test_a_cold_start_on_windows_trains_and_serves(start):
    rig = start(window=8, stride=2, online="deep-os-elm", forget=False)
    ill = np.arange(900) // 50 % 2 == 1
    batches = cut(vitals(900, ill=ill), 100)
    for bed in ("bed-1", "bed-2"):
        rig.send(batches[:6], device=bed)
    rig.upkeep()
    train_now(rig)
    rig.send(batches[6:], first=6)
    made = rig.table("predictions").take(slice(-150, None))
    assert roc_auc_score(made["label"] == "ill", made["batch_risk"]) > 0.9
    rig.assert_sums_match_the_store()


def test_training_on_fewer_labels_than_there_are_is_not_repeated_for_ever(start):
    rig = start(retention=100)
    rig.send(cut(vitals(1000), 100))
    rig.upkeep(after=90)
    rig.send([vitals(100, 1, start=1000)], first=10)
    rig.upkeep(after=20)
    train_now(rig)
    rig.upkeep()
    assert reason(rig) is None


def test_a_restart_with_a_model_of_other_windows_or_classes(start, model_path, tmp_path):
    ill = np.arange(600) // 60 % 2 == 1
    save_model(tmp_path / "windows", vitals(600, ill=ill), window=8, stride=4)
    three = replace(SCHEMA["state"], categories=("well", "ill", "worse"))
    schema = Schema((*SCHEMA.columns[:3], three), classes=three.categories)
    save_model(tmp_path / "three", Batch(schema, (*vitals(90).arrays[:3], np.arange(90) % 3)))
    rig = start(model=model_path)
    for seq, path in enumerate([model_path, tmp_path / "windows", tmp_path / "three", model_path]):
        rig.model = path
        rig.crash()
        rig.send([vitals(40, start=40 * seq)], first=seq)
    rig.label({"subject": "bed-1", "label": "ill"})
    rig.crash()
    made = rig.table("predictions")
    assert made["model_version"].tolist() == [1] * 40 + [2] * 9 + [3] * 40 + [1] * 40
    assert (set(made["label"]), rig.status()["learned"]) == ({"ill"}, 129)
