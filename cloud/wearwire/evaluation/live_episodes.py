"""A store's alerts on risk, judged by the definitions that `evaluate` uses."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Connection

from wearwire.inference.alerts import Timeline, first_rows
from wearwire.models.episodes import Alerts, Episodes
from wearwire.store import recent
from wearwire.store.model_groups import GroupRow


def measure_episodes(
    db: Connection, group: GroupRow, seen: Mapping[str, NDArray[Any]]
) -> dict[str, Any]:
    """`seen` has each prediction's rising `order`, `subject_id`, `seconds`, `label` and `late`."""
    rows = len(seen["order"])
    if seen["late"].any():
        # Where labels come late, the newest alerts are not false yet.
        rows = int(np.flatnonzero(seen["label"] >= 0)[-1]) + 1
    by_subject = np.argsort(seen["subject_id"][:rows], kind="stable")
    subjects, order, label = (seen[name][by_subject] for name in ("subject_id", "order", "label"))
    timeline = Timeline(rows, seen["seconds"][by_subject], first_rows(subjects))
    horizon = (group.alert_policy or {}).get("horizon")
    episodes = Episodes(timeline, np.where(label < 0, -1, label == group.positive), horizon)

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
