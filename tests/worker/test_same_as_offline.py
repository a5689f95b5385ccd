"""A worker and `evaluate --stream` drive one learner, so they give the same risks."""

from dataclasses import replace

import numpy as np
import pytest

from tests.worker.rig import SCHEMA, cut, save_model, unlabelled, vitals
from wearwire.models.dataset import Dataset
from wearwire.models.online import FeatureMap, play
from wearwire.store import frames
from wearwire.wire.batch import Batch
from wearwire.wire.schema import Column, Kind
from wearwire.worker import recent_examples

ROWS, FRAME = 2048, 64


def reversed_midway(classes=2):
    """Vitals with a category among them, whose labels change their meaning halfway."""
    *cells, state = vitals(ROWS).arrays
    ward = np.random.default_rng(1).integers(0, 3, ROWS, dtype=np.int32)
    state = np.where(np.arange(ROWS) < ROWS // 2, state, 1 - state)
    names = ("well", "ill", "away")[:classes]
    columns = (
        *SCHEMA.columns[:3],
        Column("ward", Kind.CATEGORY, categories=("a", "b", "c")),
        replace(SCHEMA["state"], categories=names),
    )
    if classes == 3:
        state[ward == 2] = 2
    schema = replace(
        SCHEMA, columns=columns, classes=names, positive=None if classes > 2 else "ill"
    )
    return Batch(schema, (*cells, ward, state.astype(np.int32)))


@pytest.mark.parametrize(
    ("with_model", "frames_late", "classes"),
    [(False, 0, 2), (True, 0, 2), (True, 2, 2), (False, 1, 3)],
)
def test_through_refits_a_drift_and_late_labels(start, tmp_path, with_model, frames_late, classes):
    sent = reversed_midway(classes)
    model = save_model(tmp_path / "m", sent.take(slice(500))) if with_model else None
    rig, parts = start(model=model and tmp_path / "m"), cut(sent, FRAME)
    for seq, batch in enumerate(parts):
        rig.now += 1
        rig.send([unlabelled(batch) if frames_late else batch], first=seq)
        if frames_late and (due := seq - frames_late) >= 0:
            reading = {"device": "bed-1", "epoch": 7, "seq": due}
            names = enumerate(parts[due].texts("state").tolist())
            rig.label(*(reading | {"row": row, "label": name} for row, name in names))
        rig.upkeep(after=0)

    data = Dataset.of(sent)
    played = play(
        *(model.inputs if model else data.inputs, data.X, data.y, data.classes, data.positive),
        batch_proba=model and model.predict_proba(data.X),
        model=model,
        delay=frames_late * FRAME,
        batch_rows=FRAME,
    )
    assert "error" in [cause for _, cause in played.drifts]
    made = rig.table("predictions")
    if classes > 2:
        np.testing.assert_allclose(made["probability"], played.served.max(axis=1), atol=1e-6)
    else:
        np.testing.assert_allclose(made["online_risk"], played.online[:, 1], atol=1e-8)
        np.testing.assert_allclose(made["risk"], played.served[:, 1], atol=1e-8)
    assert made["predicted"].tolist() == np.array([*data.classes, None])[played.decided].tolist()


def test_on_windows(start):
    rig = start(window=8, stride=8)
    sent = vitals(4096, ill=np.arange(4096) // 48 % 2 == 1)
    for seq, batch in enumerate(cut(sent, 256)):
        rig.send([batch], first=seq)
        rig.upkeep(after=1)
    data = Dataset.of(sent, window=8, stride=8)
    played = play(data.inputs, data.X, data.y, data.classes, data.positive, batch_rows=32)
    np.testing.assert_allclose(rig.table("predictions")["risk"], played.served[:, 1], atol=1e-5)


@pytest.mark.parametrize("in_memory", ["all", "some", "none"])
def test_a_refit_learns_the_same_from_memory_as_from_the_store(
    start, tmp_path, monkeypatch, in_memory
):
    sent = vitals(1024)
    model = save_model(tmp_path / "m", sent, window=8, stride=4)
    cells = {"all": recent_examples.MOST_CELLS, "some": 2000, "none": 0}[in_memory]
    monkeypatch.setattr(recent_examples, "MOST_CELLS", cells)
    rig = start(model=tmp_path / "m")
    for seq, batch in enumerate(cut(sent, FRAME)):
        rig.send([batch], first=seq)
    corrected = "well" if sent.texts("state")[-1] == "ill" else "ill"
    rig.label({"device": "bed-1", "epoch": 7, "seq": 15, "row": 63, "label": corrected})
    (group,) = rig.worker.registry
    with rig.store.read() as db:
        stored = frames.latest(db, group.row.id, None, labelled=False)
    lacking = group.recent.of(group.row.id, model.inputs, stored)[1]
    assert len(lacking) == {"all": 0, "some": 9, "none": 16}[in_memory]
    rig.assert_sums_match_the_store()
    expected = FeatureMap.fit(model.inputs, model.inputs.examples(sent).X)
    assert group.learner.feature_map.dumps() == expected.dumps()
