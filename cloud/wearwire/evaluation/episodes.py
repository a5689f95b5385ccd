"""How well alerts caught episodes, which are runs of positive labels."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

# A longer pause between a subject's predictions, in usual pauses, is time that was not watched.
_GAP = 10


@np.errstate(over="ignore", invalid="ignore")
def measure_episodes(
    seen: Mapping[str, NDArray[Any]], positive: int, alerts: Mapping[int, Sequence[tuple[int, int]]]
) -> dict[str, Any]:
    """An episode is caught if an alert is open during it.

    An alert is false if it covers labelled readings, and none of them is positive. `seen` has each
    prediction's `subject_id`, `seconds`, `label` (-1 for none) and rising `order`. `alerts` has,
    for each subject, the places in that order where an alert starts and ends.
    """
    delays: list[float] = []
    episodes = false_alerts = alarmed_rows = 0
    watched, subjects = 0.0, seen["subject_id"]
    by_subject = np.argsort(subjects, kind="stable")
    for own in np.split(by_subject, np.flatnonzero(np.diff(subjects[by_subject])) + 1):
        label, seconds = seen["label"][own], seen["seconds"][own]
        ill, alarmed = label == positive, np.zeros(len(own), dtype=bool)
        for start, stop in np.searchsorted(seen["order"][own], alerts.get(subjects[own[0]], [])):
            alarmed[start:stop] = True
            false_alerts += bool((label[start:stop] >= 0).any() and not ill[start:stop].any())
        known = np.flatnonzero(label >= 0)
        edges = np.flatnonzero(np.diff(ill[known], prepend=False, append=False))
        for start, last in zip(known[edges[::2]], known[edges[1::2] - 1], strict=True):
            episodes += 1
            if (during := alarmed[start : last + 1]).any():
                delays.append(max(0.0, seconds[start + during.argmax()] - seconds[start]))
        steps = np.diff(seconds)
        steps = steps[steps > 0]
        watched += steps[steps <= _GAP * np.median(steps)].sum() if len(steps) else 0
        alarmed_rows += int(alarmed.sum())
    return {
        "episodes": episodes,
        "caught": len(delays),
        "median_delay_seconds": float(np.median(delays)) if delays else None,
        "false_alerts": false_alerts,
        "subject_hours": watched / 3600,
        "false_alerts_per_subject_hour": false_alerts * 3600 / watched if watched else None,
        "share_under_alert": alarmed_rows / len(subjects),
    }
