"""A worker cuts the examples that `predict` does, whatever the framing, and across restarts."""

from dataclasses import replace
from itertools import zip_longest

import numpy as np
import pytest

from tests.features.streams import STREAMS, stays, without
from tests.worker.rig import cut, save_model
from wearwire.inference.signal_quality import judge_table
from wearwire.models.dataset import Dataset
from wearwire.models.online import FeatureMap, Sums
from wearwire.models.online.online_elm import OnlineELM
from wearwire.tables import to_frame
from wearwire.wire.batch import Batch
from wearwire.wire.frame import encode, encode_schema
from wearwire.wire.schema import Column, Kind, Role
from wearwire.wire.topics import up

RISKS = """SELECT d.name, f.offset + p.row, p.batch_risk, p.label FROM predictions p
    JOIN frames f ON f.id = p.frame_id JOIN spools s ON s.id = f.spool_id
    JOIN devices d ON d.id = s.device_id ORDER BY 1, 2"""


def by_subject(batch):
    names = batch.texts("subject")
    return {name: batch.take(names == name) for name in sorted(set(names))}


def unlabelled(batch):
    blank = np.full(len(batch), np.nan)
    return Batch(batch.schema, tuple(blank if n == "y" else batch[n] for n in batch.schema.names))


def labels_of(frame, device, seq):
    reading = {"device": device, "epoch": 7, "seq": seq}
    texts = enumerate(frame.texts("y").tolist())
    return [reading | {"row": row, "label": label} for row, label in texts if label]


def assert_risks(rig, model, batch):
    expected = model.score_rows(batch)[:, 1]
    found = [risk for _, _, risk, _ in rig.sql(RISKS)]
    np.testing.assert_allclose(found, expected[~np.isnan(expected)], atol=1e-9)


def inputs_in_use(rig):
    ((body,),) = rig.sql("SELECT body FROM feature_maps")
    return FeatureMap.loads(body)


def assert_learned(rig, data):
    """The stored sums are those of one pass over what training would learn from."""
    rig.upkeep()
    fresh = OnlineELM(inputs_in_use(rig), data.classes, Sums())
    fresh.learn(data.X, data.y)
    stored = Sums.loads(rig.sql("SELECT sums FROM checkpoints")[0][0])
    assert stored.counts == fresh.unshared().counts
    for name, triangle in fresh.unshared().triangles.items():
        np.testing.assert_allclose(stored.triangles[name], triangle, atol=1e-7 * triangle[0])


@pytest.mark.parametrize(
    ("kind", "late"),
    [*((kind, False) for kind in STREAMS), *((k, True) for k in ("history", "horizon", "events"))],
)
def test_across_framings_and_restarts(start, tmp_path, kind, late):
    batch, rng = STREAMS[kind], np.random.default_rng(0)
    model = save_model(tmp_path / "m", batch)
    rig, sends = start(model=tmp_path / "m", forget=False), []
    for (name, own), size in zip(by_subject(batch).items(), (23, 61, 150), strict=True):
        frames = cut(own, size if len(own) > 200 else size // 5)
        sends += [
            (seq / len(frames), name, seq, frames[seq : seq + 3])
            for seq in range(0, len(frames), 3)
        ]
    for _, name, first, frames in sorted(sends):
        rig.send([unlabelled(frame) if late else frame for frame in frames], first, name)
        if rng.random() < 0.15:
            rig.crash()
        if late:
            labels = [own for seq, f in enumerate(frames, first) for own in labels_of(f, name, seq)]
            rig.label(*labels) if labels else None
    assert_risks(rig, model, batch)
    rig.crash()
    data = Dataset.of(batch)
    # A reading that lacks most of what was due is not learned from.
    blank = judge_table(data.inputs, batch, cases=False).unusable(data.inputs, data.X, data.rows)
    assert_learned(rig, data.take(~blank))
    assert [int(label) for *_, label in rig.sql(RISKS) if label] == data.y.tolist()


def test_recordings_that_list_other_categories_share_a_step(start, tmp_path):
    batch = STREAMS["events"]
    model, rig = save_model(tmp_path / "m", batch), start(model=tmp_path / "m", forget=False)
    sends = []
    for turn, (name, own) in enumerate(by_subject(batch).items()):
        labels = (("0", "1"), ("1", "0"), ("?", "1", "0"))[turn]
        codes = np.array([labels.index(y) if y else -1 for y in own.texts("y")], np.int32)
        columns = (*own.schema.columns[:-1], Column("y", Kind.CATEGORY, Role.LABEL, labels))
        own = Batch(replace(own.schema, columns=columns), (*own.arrays[:-1], codes))
        payloads = [encode(frame, 7, seq) for seq, frame in enumerate(cut(own, 50))]
        sends.append([(up("default", name), p) for p in (encode_schema(own.schema), *payloads)])
    for messages in zip_longest(*sends):
        rig.deliver(*filter(None, messages))
    assert_risks(rig, model, batch)
    assert [int(label) for *_, label in rig.sql(RISKS)] == Dataset.of(batch).y.tolist()
    assert len(rig.sql("SELECT * FROM journal")) < len(sends[0]) + 2
    rig.crash()
    assert_learned(rig, Dataset.of(batch))


def test_a_target_is_learned_only_once_it_could_be_known(start, tmp_path):
    batch = STREAMS["horizon"]
    save_model(tmp_path / "m", batch)
    rig, data = start(model=tmp_path / "m", forget=False), Dataset.of(batch)
    for row, frame in enumerate(cut(batch.take(slice(45)), 1)):
        rig.send([frame], row)
        learned = [at for _, at, _, label in rig.sql(RISKS) if label]
        assert learned == data.rows[data.known <= row].tolist()


@pytest.mark.parametrize("kind", ["history", "duration", "events"])
def test_a_gateway_keeps_its_subjects_apart(start, tmp_path, kind):
    batch = STREAMS[kind]
    model = save_model(tmp_path / "m", batch)
    rig, order = start(model=tmp_path / "m", forget=False), np.argsort(batch["time"], kind="stable")
    rig.bind("gateway", "gateway", many=True)
    for seq, frame in enumerate(cut(batch.take(order), len(batch) // 20)):
        rig.send([frame], seq, "gateway")
        if seq % 6 == 5:
            rig.crash()
    expected = model.score_rows(batch)[order, 1]
    found = [risk for _, _, risk, _ in rig.sql(RISKS)]
    np.testing.assert_allclose(found, expected[~np.isnan(expected)], atol=1e-9)
    assert_learned(rig, Dataset.of(batch))


@pytest.mark.parametrize("restart", [False, True])
def test_a_device_that_passes_to_another_patient_forgets_the_first(start, tmp_path, restart):
    batch = stays(subjects=2, rows=60)
    model = save_model(tmp_path / "m", batch)
    rig = start(model=tmp_path / "m")
    for seq, (name, own) in enumerate(by_subject(batch).items()):
        rig.bind("bed-1", name)
        # The clock runs on, and the readings do not say whose they are.
        own["time"][:] += 60 * seq
        rig.send([without(own, "subject")], seq)
        rig.crash() if restart else None
    assert_risks(rig, model, batch)


def test_the_online_learner_reads_history_on_a_cold_start(rig):
    batch = stays(subjects=2, rows=200)
    for name, own in by_subject(batch).items():
        for seq, frame in enumerate(cut(own, 20)):
            rig.send([frame], seq, name)
            rig.upkeep(after=1)
    inputs = inputs_in_use(rig).inputs
    assert inputs.history.frequent == (0,)
    assert_learned(rig, Dataset.of(batch, inputs=inputs))


def test_a_cold_start_finds_the_rates_for_a_window_of_a_duration(start):
    rig, own = start(window="3s", stride="500ms", forget=False), by_subject(STREAMS["duration"])
    for seq, frame in enumerate(cut(own["s0"], 30)):
        rig.send([frame], seq)
        rig.upkeep(after=1)
    inputs = inputs_in_use(rig).inputs
    assert inputs.timed.rates == (16, 4, 0.5)
    assert len(rig.sql(RISKS)) == pytest.approx(len(inputs.examples(own["s0"]).X), abs=3)


@pytest.mark.parametrize("kind", ["history", "rows on an unsteady clock", "duration"])
def test_late_labels_that_skip_frames_or_go_back(start, tmp_path, kind):
    save_model(tmp_path / "m", STREAMS[kind])
    own = by_subject(STREAMS[kind])["s2"].take(slice(160))
    rig, frames = start(model=tmp_path / "m", forget=False), cut(own, 4)
    rig.send([unlabelled(frame) for frame in frames])
    labelled = np.zeros(len(own), bool)
    for seqs in ([8], [9], [11, 14, 15], [20], [12], [13, 39]):
        for seq in seqs:
            labelled[4 * seq : 4 * seq + 4] = True
        rig.label(*(label for seq in seqs for label in labels_of(frames[seq], "bed-1", seq)))
    data = Dataset.of(own, inputs=inputs_in_use(rig).inputs)
    assert_learned(rig, data.take(labelled[data.rows]))


def test_json_that_holds_only_what_was_measured(start, tmp_path):
    model = save_model(tmp_path / "m", stays())
    own = without(by_subject(stays())["s0"], "subject", "y", "age").take(slice(40))
    own = own.take(~(own.missing("pulse") & own.missing("lactate") & own.missing("ward")))
    rig = start(model=tmp_path / "m")
    for row, cells in enumerate(to_frame(own, "polars").to_dicts()):
        rig.send_json({key: value for key, value in cells.items() if value is not None})
        if row % 10 == 5:
            rig.send_json({"battery": 80})
            rig.crash()
    expected = model.predict_proba(model.inputs.examples(own).X)[:, 1]
    np.testing.assert_allclose([risk for _, _, risk, _ in rig.sql(RISKS)], expected, atol=1e-9)
