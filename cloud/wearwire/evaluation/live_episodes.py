"""A store's alerts on risk, judged by the definitions that `evaluate` uses."""

from collections.abc import Mapping
from itertools import groupby
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Connection

from wearwire.inference.alerts import Timeline, first_rows
from wearwire.models.episodes import Alerts, Episodes
from wearwire.store import frames, recent
from wearwire.store.model_groups import GroupRow
from wearwire.store.schemas import Schemas
from wearwire.wire.attribution import current_labels, sent_labels
from wearwire.wire.limits import MAX_ROWS


def measure_episodes(
    db: Connection, group: GroupRow, seen: Mapping[str, NDArray[Any]]
) -> dict[str, Any]:
    """`seen` has each prediction's rising `order`, `subject_id`, `seconds`, `label` and `late`."""
    rows, horizon = len(seen["order"]), (group.alert_policy or {}).get("horizon")
    labels = _labels_of_readings(db, group, seen["order"]) if horizon else seen["label"]
    if seen["late"].any():
        # Where labels come late, the newest alerts are not false yet.
        rows = int(np.flatnonzero(labels >= 0).max(initial=0)) + 1
    by_subject = np.argsort(seen["subject_id"][:rows], kind="stable")
    subjects, order, label = (a[by_subject] for a in (seen["subject_id"], seen["order"], labels))
    timeline = Timeline(rows, seen["seconds"][by_subject], first_rows(subjects))
    timed = (group.alert_policy or {}).get("timed", True)
    episodes = Episodes(timeline, np.where(label < 0, -1, label == group.positive), horizon, timed)

    spans = recent.alert_spans(db, group.id, int(order.min()), int(order.max()) + 1)
    found = [np.empty((0, 3), np.intp)]
    for start, stop in zip(timeline.starts.tolist(), timeline.stops.tolist(), strict=True):
        if own := spans.get(subjects[start]):
            places = np.array(sorted(own))
            ends = start + order[start:stop].searchsorted(places)
            earlier = places[:, 0] < order[start]
            within = np.where(earlier, ends[:, 1] > start, ends[:, 0] < stop)
            found.append(np.column_stack([ends, earlier])[within])
    raised, ended, earlier = np.concatenate(found).T
    return episodes.measure(Alerts(raised, ended, earlier == 1))


def _labels_of_readings(db: Connection, group: GroupRow, order: NDArray[Any]) -> NDArray[Any]:
    """With a horizon a prediction's label is its target, so episodes are read from the frames."""
    frame_ids, rows = np.divmod(order, MAX_ROWS)
    stored, schemas = frames.with_ids(db, set(frame_ids.tolist())), Schemas()
    alike = groupby(stored, lambda frame: frame.digest)
    sent = np.concatenate([sent_labels(frames.unpack(db, schemas, [*own])) for _, own in alike])
    labels = current_labels(sent, ((frame.rows, frame.late_labels) for frame in stored))
    ids, sizes = np.array([(frame.id, frame.rows) for frame in stored]).T
    texts = labels[(sizes.cumsum() - sizes)[ids.searchsorted(frame_ids)] + rows].tolist()
    codes = {text: group.code(text) for text in set(texts)}
    return np.array([codes[text] for text in texts])
