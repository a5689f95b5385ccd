"""The wall: a page of subjects, each with its state, its latest values and a short trace."""

import threading
from collections import OrderedDict

import numpy as np
from numpy.typing import NDArray

from wearwire.dashboard.history import History
from wearwire.dashboard.tracks import Floats, Tracks, bin_width
from wearwire.dashboard.views import Asked, View
from wearwire.store import listings, summaries

TILES = 48
VALUES = 6
TRACE_READINGS, TRACE_BINS = 120, 240
# A signal of at least this rate is traced in place of the risk, over these seconds.
FAST_HZ, FAST_SECONDS = 20, 4
_OVERDUE_STEPS = 3
_MOST_DECODED = 2_000
_REMEMBERED = 10 * TILES


class Wall:
    """It decodes a subject's frames again only when readings have come."""

    def __init__(self) -> None:
        self._latest: OrderedDict[int, tuple[int, View]] = OrderedDict()
        self._lock = threading.Lock()

    def latest(self, history: History, readings: int) -> View:
        """A subject's last risk or class, last values and trace, after this many readings."""
        with self._lock:
            known, latest = self._latest.pop(history.subject_id, (None, {}))
            latest = latest if known == readings else _latest(history)
            self._latest[history.subject_id] = readings, latest
            if len(self._latest) > _REMEMBERED:
                self._latest.popitem(last=False)
        return latest

    def view(self, asked: Asked) -> View:
        query, groups = asked.query, {group.id: group for group in asked.groups}
        wanted = query.text("name"), query.choice("state", listings.STATES)
        of_cases = [group.id for group in asked.groups_of_cases]
        listed, states = listings.subject_page(
            asked.db, asked.monitored, *wanted, of_cases, query.page(TILES)
        )
        for subject in listed[:TILES]:
            group = groups[subject["group_id"]]
            history = History(asked.db, asked.schemas, group, subject["id"], subject["name"])
            subject |= self.latest(history, subject["readings"]) | {
                "threshold": group.alert_threshold
            }
        return {"subjects": listed[:TILES], "more": len(listed) > TILES, "states": states}


def _latest(history: History) -> View:
    fast = next((c for c in history.columns.values() if (c.rate or 0) >= FAST_HZ), None)
    wanted = int(FAST_SECONDS * (fast.rate or 0)) if fast else TRACE_READINGS
    tracks = _newest_readings(history, wanted)
    last, overdue = {}, {}
    for key, values in zip(tracks.keys, tracks.low, strict=True):
        if len(present := np.flatnonzero(~np.isnan(values))):
            last[key], overdue[key] = float(values[present[-1]]), _overdue(tracks.time, present)
    # Values from before a stretch that the device withheld are not the present ones.
    withheld = last.get(("withheld", ""), 0)
    if withheld and not np.isnan(tracks.low[tracks.keys.index(("withheld", "")), -1]):
        last = {key: value for key, value in last.items() if key[0] != "signal"}
    signals = [(name, value) for (kind, name), value in last.items() if kind == "signal"]
    traced = [("risk", ""), *(("signal", name) for name, _ in signals)]
    traced = [("signal", fast.name), *traced] if fast else traced
    shown = next((key for key in traced if key in last), None)
    return {
        "withheld": withheld,
        "last_risk": last.get(("risk", "")),
        "probability": last.get(("probability", "")),
        "predicted": next(
            (n for (kind, n), is_it in last.items() if kind == "predicted" and is_it), None
        ),
        "values": [
            {
                "name": name,
                "value": value,
                "unit": history.columns[name].unit,
                "overdue": overdue["signal", name],
            }
            for name, value in signals[:VALUES]
        ],
        "trace": shown and _trace(tracks, tracks.keys.index(shown)),
    }


def _overdue(time: Floats, present: NDArray[np.intp]) -> bool:
    """Whether a signal's last value is much older than is usual for it."""
    steps = np.diff(time[present] if len(present) > 1 else time)
    return bool(len(steps) and time[-1] - time[present[-1]] > _OVERDUE_STEPS * np.median(steps))


def _newest_readings(history: History, count: int) -> Tracks:
    """From no further back than where the clock last jumped back."""
    outline = summaries.newest_outline(history.db, history.subject_id, TRACE_READINGS // 2)
    if not outline:
        return Tracks.joined([])
    first, rows, own = outline.pop(), 0, 0
    last = first.id
    while outline and history.extent(outline[-1])[0] <= history.extent(first)[0]:
        # A gateway's frame may hold many subjects, with one reading of each.
        rows, own = rows + first.rows, own + (first.rows if first.start < first.end else 1)
        if own >= count or rows >= max(count, _MOST_DECODED):
            break
        first = outline.pop()
    return history.read(first.id, last).take(slice(-count, None))


def _trace(tracks: Tracks, row: int) -> View:
    """Each point's place is from 0 to 1."""
    one = Tracks([tracks.keys[row]], tracks.time, tracks.low[[row]], tracks.high[[row]])
    if len(one.time) > TRACE_BINS:
        one = one.binned(bin_width(np.ptp(one.time) / TRACE_BINS))
    places = (one.time - one.time[0]) / (np.ptp(one.time) or 1)
    kind, name = tracks.keys[row]
    high = one.high[0] if one.width else None
    return {"kind": kind, "name": name, "time": places.round(4), "low": one.low[0], "high": high}
