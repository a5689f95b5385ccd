"""Without a positive class there is a class and its probability, and no risk."""

import numpy as np
import pytest
from sklearn.metrics import precision_score, recall_score, roc_auc_score

from tests.dashboard.sites import subject_id, track, view
from tests.support import invoke
from tests.worker.rig import Rig, activities, cut, unlabelled, vitals
from wearwire.store import predictions


def test_status_exports_and_views_on_both_databases(db_url):
    rig, codes = Rig(db_url, lease=3600), np.random.default_rng(1).integers(0, 3, 300)
    with rig.store:
        rig.send(cut(activities(codes), 20), device="c")
        [group], made = rig.status()["cohorts"], rig.table("predictions")
        packed = rig.sql("SELECT probabilities FROM predictions ORDER BY frame_id, row")
        printed = invoke("status", "--db", rig.url).stdout
        rig.send([unlabelled(activities([1], noise=0))], device="a")
        rig.send([unlabelled(activities([0, 2], noise=0))], device="b")
        rig.send(cut(vitals(200), 20), device="z", stream="ward")
        listed = view(rig.store, "subjects")["subjects"]
        line = view(rig.store, subject_id(rig, "c"))
        both = rig.table("predictions")

    proba = predictions.unpack([bytes(row) for (row,) in packed], 3)
    scored, names = ~made.missing("predicted"), np.array(group["classes"])
    assert scored.sum() > 250
    assert all(made.missing(name).all() for name in ("risk", "batch_risk", "online_risk"))
    np.testing.assert_allclose(made["probability"], proba.max(axis=1), rtol=1e-6)
    assert (made["predicted"] == names[proba.argmax(axis=1)])[scored].all()
    assert both.missing("probability")[-50:].all()
    assert not both.missing("risk")[-50:].any()

    assert group["auc"] is None
    for code, name in enumerate(names):
        true, chosen = codes[scored] == code, made["predicted"][scored] == name
        assert group["by_class"][name] == pytest.approx(
            {
                "judged": true.sum(),
                "sensitivity": recall_score(true, chosen),
                "precision": precision_score(true, chosen),
                "auc": roc_auc_score(true, proba[scored, code]),
            }
        )
        assert group["by_class"][name]["auc"] > 0.8
        assert f"{group['by_class'][name]['precision']:.3f}" in printed
    assert "risk" not in printed

    assert [row["name"] for row in listed] == ["z", "a", "b", "c"]
    assert [row["risk"] is None for row in listed] == [False, True, True, True]
    assert [row["predicted"] for row in listed[:3]] == [None, "walk", "run"]
    assert listed[-1]["probability"] == made["probability"][-1]
    assert "risk" not in {each["kind"] for each in line["tracks"]}
    np.testing.assert_allclose(track(line, "probability")["low"], made["probability"])
    for name in names:
        assert (track(line, "predicted", name)["low"] == (made["predicted"] == name))[scored].all()


def test_a_risk_from_before_the_third_class_is_not_called_a_probability(tmp_path):
    rig = Rig(f"sqlite:///{tmp_path / 'store.db'}")
    with rig.store:
        for label in [0, 1] * 9 + [2, 0, 1] * 5:
            rig.send_json({"pulse": 60 + 30 * label, "label": label})
        made, [group] = rig.table("predictions"), rig.status()["cohorts"]
    assert made.missing("probability")[:18].all()
    assert not made.missing("risk")[1:18].any()
    assert made.missing("risk")[18:].all()
    assert (made["probability"][18:] >= 1 / 3).all()
    assert list(group["by_class"]) == ["0", "1", "2"]
