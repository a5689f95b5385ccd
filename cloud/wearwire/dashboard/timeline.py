"""One subject's signals, risk, labels and alerts over any stretch of their history."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from starlette.exceptions import HTTPException

from wearwire.dashboard import summary_tree
from wearwire.dashboard.history import LAST_SECOND, MOST_SIGNALS, History
from wearwire.dashboard.tracks import Tracks, bin_width
from wearwire.dashboard.views import Asked, View
from wearwire.dashboard.wall import Wall
from wearwire.store import alert_listings, listings, model_groups, summaries
from wearwire.store.summaries import Summary

# A view has between half of this many bins and all of them, unless it has few enough readings.
BINS = 1_000
EXACT_READINGS = 4_000
# What is shown at first: this many readings, or these seconds of a fast signal.
FIRST_READINGS, FIRST_SECONDS = 600, 10
LISTED_ALERTS = 20
_LISTED_RUNS = 100


def timeline(asked: Asked, subject_id: int, wall: Wall) -> View:
    """The parameters are `start` and `end`, or the latest `span`, or an `alert`; and a `run`."""
    db, query = asked.db, asked.query
    if (subject := listings.subject(db, subject_id, asked.monitored)) is None:
        raise HTTPException(404, "There is no such subject.")
    group = model_groups.get(db, subject["group_id"])
    history = History(db, asked.schemas, group, subject_id, subject["name"])
    nodes, whole = summary_tree.cover(history)
    subject |= wall.latest(history, subject["readings"])
    view = subject | {
        "classes": group.classes,
        "positive": group.positive,
        "threshold": group.alert_threshold,
        "axis_kind": history.axis,
        "period": None if history.axis == "readings" else history.schema.period,
        "alerts": alert_listings.of_subject(db, subject_id, LISTED_ALERTS),
        "summarising": not whole,
        "other_signals": max(len(history.schema.features) - MOST_SIGNALS, 0),
    }
    if not nodes:
        return view | {"runs": [], "tracks": []}
    runs = _runs(nodes)
    run, moment = query.whole("run"), None
    if (alert_id := query.whole("alert")) and (found := _moment(history, alert_id)):
        frame_id, moment = found
        run = max((first for first in runs if first <= frame_id), default=None)
    run = run if run in runs else nodes[-1].run
    nodes = [node for node in nodes if node.run == run]
    start, end = _window(asked, history, runs[run], moment)
    width = bin_width((end - start) / BINS)
    # A withheld stretch is known by the row at its end, which may lie beyond the view.
    reach = end + 2 * subject["withheld"]
    tracks = summary_tree.read(history, nodes, start, reach, width).between(start, end)
    if tracks.width or len(tracks.time) > EXACT_READINGS:
        tracks = tracks.binned(width)
    listed = {run, *list(runs)[-_LISTED_RUNS:]}
    return view | {
        "run": run,
        "runs": [
            {"run": key, "start": a, "end": b} for key, (a, b) in runs.items() if key in listed
        ],
        "start": start,
        "end": end,
        "moment": moment,
        "width": tracks.width,
        "time": tracks.time,
        "tracks": list(_described(history, tracks)),
        **_stretches(history, nodes, start, end),
    }


def _usual_span(history: History, readings: int, seconds: float) -> float:
    """About this many readings, but at least these seconds."""
    newest = summaries.newest_outline(history.db, history.subject_id, 16)
    starts, ends = zip(*map(history.extent, newest), strict=True)
    within = [
        (b - a) / (f.rows - 1)
        for f, a, b in zip(newest, starts, ends, strict=True)
        if a < b and f.rows > 1
    ]
    steps = within or [step for step in np.diff(starts).tolist() if step > 0] or [1]
    period = None if history.axis == "readings" else history.schema.period
    return max(readings * (period or float(np.median(steps))), seconds)


def _runs(nodes: Sequence[Summary]) -> dict[int, tuple[float, float]]:
    runs: dict[int, tuple[float, float]] = {}
    for node in nodes:
        start, end = runs.get(node.run, (node.start, node.end))
        runs[node.run] = min(start, node.start), max(end, node.end)
    return runs


def _window(
    asked: Asked, history: History, run: tuple[float, float], moment: float | None
) -> tuple[float, float]:
    start, end, span = map(asked.query.number, ("start", "end", "span"))
    if start is not None and end is not None and -LAST_SECOND <= start < end <= LAST_SECOND:
        return start, end
    if start is not None or end is not None or (span is not None and span <= 0):
        raise HTTPException(400, "start and end go together, with end the later; span is above 0")
    length = run[1] - run[0]
    span = span or _usual_span(history, FIRST_READINGS, FIRST_SECONDS)
    span = min(span, length or 1)
    end = run[1] if moment is None else min(max(moment + span / 2, run[0] + span), run[1])
    return end - span, end


def _moment(history: History, alert_id: int) -> tuple[int, float] | None:
    """An alert's frame and place. For one that silence raised, those of the last reading."""
    db, subject_id = history.db, history.subject_id
    if (alert := alert_listings.placed(db, subject_id, alert_id)) is None:
        return None
    if alert["frame_id"] is not None:
        place = alert["number" if history.axis == "readings" else "time"]
        return None if place is None else (alert["frame_id"], place)
    if (frame_id := listings.frame_before(db, subject_id, alert["raised_at"])) is None:
        return None
    return frame_id, history.extent(summaries.outline(db, subject_id, frame_id, 1)[0])[1]


def _described(history: History, tracks: Tracks) -> Iterator[View]:
    """Exact tracks have no `high`. Every known signal is listed, even with nothing in view."""
    rows = {key: row for row, key in enumerate(tracks.keys)}
    for kind, name in dict.fromkeys([*(("signal", name) for name in history.columns), *rows]):
        track: View = {"kind": kind, "name": name, "low": []}
        if (row := rows.get((kind, name))) is not None:
            track["low"] = _compact(tracks.low[row], tracks.width)
            track["high"] = _compact(tracks.high[row], tracks.width) if tracks.width else None
        if kind == "signal" and (column := history.columns.get(name)):
            track |= {"unit": column.unit, "rate": column.rate}
        elif kind == "label":
            track["positive"] = history.group.code(name) == history.group.positive
        yield track


def _compact(values: Any, width: float) -> Any:
    """A bin's bounds have single precision, and are written with no more digits than that."""
    with np.errstate(over="ignore"):
        return np.ascontiguousarray(values, np.float32 if width else np.float64)


def _stretches(history: History, nodes: Sequence[Summary], start: float, end: float) -> View:
    """The alerts in view, and whether earlier ones are left out. With no `end`, one is open."""
    shown, found, stretches = [n for n in nodes if n.end >= start and n.start <= end], [], []
    if shown:
        frames = nodes[0].run, shown[0].first_frame, shown[-1].last_frame
        found = alert_listings.over_frames(history.db, history.subject_id, *frames)
    begins, ends = ("number", "end_number") if history.axis == "readings" else ("time", "end_time")
    for alert in found:
        first = alert[begins] if alert["frame_id"] >= nodes[0].run else nodes[0].start
        last = None if first is None or (alert[ends] or first) < first else alert[ends]
        if first is not None and first <= end and (last is None or last >= start):
            stretches.append(
                {"alert": alert["id"], "kind": alert["kind"], "start": first, "end": last}
            )
    return {"stretches": stretches, "more_stretches": len(found) == alert_listings.MOST_DRAWN}
