"""From files to risks: `predict` cuts a file as training cut its own."""

import numpy as np
import pytest

import wearwire.api as ww
from tests.features.streams import heartbeats, stays
from tests.recordings.made import annotate, write_wfdb
from wearwire.tables import to_frame
from wearwire.wire.errors import ModelMismatch


@pytest.fixture(scope="module")
def records(tmp_path_factory):
    folder, batch = tmp_path_factory.mktemp("beats"), heartbeats()
    for name in ("s0", "s1", "s2"):
        own = batch.take(batch.texts("subject") == name)
        lead = (200 * own["lead"]).astype(int)
        record = write_wfdb(folder, name, {"lead": lead, "other": lead[::-1].copy()}, rate=20)
        events = np.flatnonzero(~own.missing("event")).tolist()
        annotate(record, {row: "V" if own["y"][row] else "N" for row in events})
    return folder


def test_a_recording_gets_a_line_for_each_example(records, tmp_path):
    data = ww.load(records, label="beat", positive="V", channels=["lead"], window="0.7s")
    ww.train(data, "logistic", budget=1).save(tmp_path / "m")
    model, examples = ww.load_model(tmp_path / "m"), data.examples()
    for lines in (model.predict(records), model.predict(data)):
        assert lines.columns.tolist() == ["subject", "time", "beat", "risk", "class"]
        assert lines["time"].tolist() == examples.seconds.tolist()
        np.testing.assert_allclose(lines["risk"], model.fitted.predict_proba(examples.X)[:, 1])
        assert ((lines["beat"] == "V") == (lines["class"] == "V")).mean() > 0.95
    with pytest.raises(ModelMismatch, match=r"trained on --window 0\.7s"):
        model.predict(records, window="1s")


@pytest.mark.parametrize(
    "options",
    [{}, {"keep": "hour"}, {"time_unit": "h"}, {"time_unit": "h", "window": "6h", "stride": "1h"}],
    ids=str,
)
def test_a_model_remembers_whose_rows_are_whose_and_when(options):
    frame = to_frame(stays(), "pandas").rename(columns={"subject": "who", "time": "hour"})
    frame = frame[frame["hour"] % 11 != 5]
    data = ww.load(frame, label="y", subject="who", time="hour", **options)
    model, examples = ww.train(data, "logistic", budget=1), data.examples()
    assert ("hour" in examples.inputs.names) == ("keep" in options)
    interleaved = frame.drop(columns="y").sort_values("hour", kind="stable")
    risks = model.predict(interleaved).sort_index()["risk"].dropna()
    np.testing.assert_allclose(risks, model.fitted.predict_proba(examples.X)[:, 1])
