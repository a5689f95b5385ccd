"""What the view `predictions` gives back is what was written, on either database."""

import re
from pathlib import Path

import numpy as np
from sqlalchemy import select, text

from tests.worker.rig import Rig, cut, vitals
from wearwire.store import predictions, tables
from wearwire.store.database import Store
from wearwire.store.predictions import PredictionColumns

ROWS = 600
_rng = np.random.default_rng(0)
CLOCKS = [
    None,
    np.arange(ROWS) * 5,
    np.arange(-300, 300) / 360,
    1.7e9 + _rng.random(ROWS).cumsum(),
    _rng.choice([0, 5e-324, 1e-300, -1.5, 1e308, np.finfo(float).max], ROWS),
    _rng.uniform(1, 2, ROWS),
]


def made_up(frame_id, times, classes):
    risks = _rng.random((3, ROWS)) ** _rng.integers(1, 6, ROWS)
    risks[:, :4] = 0, 1, np.nan, 1 - 1e-12
    # Blocks leave out a served risk that repeats another, and rows that follow one another.
    risks[2, :150], risks[2, 150:300] = risks[0, :150], risks[1, 150:300]
    rows = np.cumsum(1 + (_rng.random(ROWS) < 0.03))
    names = np.array(["well", "ill", None], object)
    return PredictionColumns(
        np.full(ROWS, frame_id),
        rows + frame_id % 2 * 64_000,
        _rng.integers(1, 2 + frame_id % 2, ROWS),
        times,
        None if times is None else risks[0],
        *risks[1:],
        names[np.arange(ROWS) // 200],
        names[_rng.integers(0, 1 + frame_id % 3, ROWS)],
        predictions.pack(_rng.random((ROWS, classes))),
    )


def assert_stored(db, made):
    view = tables.predictions
    query = select(view).where(view.c.frame_id == int(made.frame_id[0])).order_by(view.c.row)
    for name, found in zip(made._fields, zip(*db.execute(query), strict=True), strict=True):
        if (written := getattr(made, name)) is None:
            assert set(found) == {None}
        elif name.endswith("risk"):
            assert [risk is None for risk in found] == np.isnan(written).tolist()
            np.testing.assert_allclose(np.array(found, float), written.astype("f4"), 0, 1e-25)
        else:
            assert list(found) == written.tolist(), name


def test_the_view_gives_every_prediction_back_and_late_labels_change_nothing_else(db_url):
    with Store(db_url, create=True) as store, store.write() as db:
        for frame_id, times in enumerate(CLOCKS):
            predictions.add(
                db, made := made_up(frame_id, times, classes=(0, 3, 100)[frame_id // 2])
            )
            assert_stored(db, made)
            for late, label in ((_rng.random(ROWS) < 0.1, None), (slice(100, 400), "ill")):
                made.label[late] = label
                predictions.relabel(db, [(frame_id, r, label) for r in made.row[late].tolist()])
                assert_stored(db, made)


def test_the_manuals_query_has_a_row_for_each_prediction(db_url):
    manual = (Path(__file__).parents[2] / "docs/monitoring.md").read_text()
    rig = Rig(db_url)
    with rig.store:
        rig.send(cut(sent := vitals(200), 64))
        found = sorted(rig.sql(re.findall(r"```sql\n(.*?)```", manual, re.DOTALL)[0]))
        risks = np.array([row.risk for row in found], float)
        np.testing.assert_array_equal(risks, rig.table("predictions")["risk"])
        with rig.store.read() as db:
            assert db.scalar(text("SELECT count(*) FROM prediction_blocks")) < 50
    expected = [("bed-1", t, label) for t, label in enumerate(sent.texts("state"))]
    assert [(row.name, row.seconds, row.label) for row in found] == expected
