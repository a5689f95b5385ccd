"""Choose how readings are cut into examples, from the options and from the readings' own pace."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from wearwire.features.events import USUAL_EVENTS, Events
from wearwire.features.history import History, runs_over_time
from wearwire.features.readings import (
    CHUNK_CELLS,
    GAP,
    Indices,
    Readings,
    has_bare_time,
    longest_step,
    steps_of,
    usual_step,
)
from wearwire.features.targets import Horizon
from wearwire.features.timed import FASTER, TimedWindows
from wearwire.wire.errors import DataError
from wearwire.wire.limits import MAX_ROWS
from wearwire.wire.schema import Column, Role, Schema
from wearwire.wire.time_units import duration

# A count of rows, or a duration such as "4s".
Span = int | str

# The seconds by which a clock may step back, as one does when it is corrected.
SLACK = 0.5
# The samples in a window of a stream that has not yet shown its rate.
GUESSED_SAMPLES = 128
LONGEST_EVENT_SECONDS, MAX_MEMORY_ROWS = 10.0, 1 << 16
SAMPLE_ROWS, SAMPLE_PARTS = 1 << 18, 16


def spread(rows: int, most: int = SAMPLE_ROWS, parts: int = SAMPLE_PARTS) -> Indices | slice:
    """Long slices from all over a table, which show its pace as well as the whole would."""
    if rows <= most:
        return slice(None)
    starts = np.arange(parts) * (rows // parts)
    return (starts[:, None] + np.arange(most // parts)).ravel()


def choose_cutting(
    readings: Readings,
    schema: Schema,
    numeric: list[int],
    window: Span | None,
    stride: Span | None,
    history: bool | None,
) -> dict[str, Any]:
    """The fields of `Inputs` that say how it cuts. `numeric` indexes the schema's features."""
    steps = steps_of(readings)
    period = usual_step(steps) or schema.period
    max_gap = longest_step(steps) or (schema.period and GAP * schema.period)
    marked = schema.named(Role.EVENT) is not None
    if window is None and stride not in (None, 1):
        raise DataError("--stride needs --window")
    if history and (window or marked):
        raise DataError("--history is for rows, and cannot go with windows")
    if window is None and not marked:
        named = schema.named(Role.SUBJECT) is not None
        if not (runs_over_time(readings, numeric, subjects=named) if history is None else history):
            return {}
        found = replace(History.fit(readings, numeric), bare_time=has_bare_time(schema))
        slack = max(SLACK, GAP * (period or 0))
        return {"history": found, "max_gap": period and found.reach * period, "slack": slack}
    if isinstance(window, int) and not marked:
        rows = max(1, window // 4) if stride is None else _rows("--stride", stride, period)
        return {"window": window, "stride": rows, "max_gap": max_gap, "slack": SLACK}

    if schema.named(Role.TIME) is None and period is None and len(readings.rows):
        raise _no_time("--window", window)
    interval = _median(steps_of(readings, readings.marks))
    seconds = min(interval or 1, LONGEST_EVENT_SECONDS) if window is None else 0.0
    seconds = seconds or _seconds(window or 0, period)
    step = seconds / 4 if stride is None else _seconds(stride, period)
    windows = _timed(readings, schema.features, numeric, seconds, step, period)
    fields = {
        "window": max(1, round(seconds / windows.period)),
        "stride": max(1, round(step / windows.period)),
        "max_gap": max(max_gap or 0, seconds / 4),
        "slack": SLACK,
    }
    if not marked:
        return fields | {"timed": windows}
    if stride is not None:
        raise DataError("windows are centred on the events, so leave out --stride")
    interval = interval or seconds
    wait = min(max(3 * interval, seconds), 5 * seconds)
    memory = min(round(1.25 * USUAL_EVENTS * interval / windows.period), MAX_MEMORY_ROWS)
    events = Events(replace(windows, stride=0.0), wait, memory)
    return fields | {"events": events, "stride": max(1, round(interval / windows.period))}


def choose_horizon(readings: Readings, horizon: Span) -> Horizon:
    if isinstance(horizon, int):
        return Horizon(None, horizon)
    return Horizon(duration(horizon), _rows("--horizon", horizon, usual_step(steps_of(readings))))


def _timed(
    readings: Readings,
    columns: Sequence[Column],
    numeric: list[int],
    seconds: float,
    stride: float,
    period: float | None,
) -> TimedWindows:
    rates = [0.0] * len(columns)
    for at in numeric:
        own = usual_step(steps_of(readings, ~np.isnan(readings.cells[:, at])))
        own = own or period or seconds / GUESSED_SAMPLES
        rates[at] = columns[at].rate or float(f"{1 / own:.4g}")
    # A channel that is slower than the window still gives its last value.
    lookback = max(FASTER * seconds, *(GAP / rate for rate in rates if rate), 0)
    fast = seconds / GUESSED_SAMPLES
    reach = min(
        round(lookback / (period or fast)), max(round(FASTER * seconds / (period or fast)), 4096)
    )
    windows = TimedWindows(seconds, stride, tuple(rates), period or fast, reach + 16)
    if (
        (period and seconds < 1.5 * period)
        or sum(windows.counts) > CHUNK_CELLS
        or seconds > MAX_ROWS * windows.period
    ):
        amount = "fewer than two" if seconds < 1.5 * windows.period else "too many"
        raise DataError(
            f"a --window of {seconds:g} s holds {amount} readings, which come every "
            f"{windows.period:g} s; if that is wrong, give the time column's --time-unit"
        )
    return windows


def _seconds(span: Span, period: float | None) -> float:
    return duration(span) or 0.0 if isinstance(span, str) else span * (period or 1)


def _rows(option: str, span: Span, period: float | None) -> int:
    if isinstance(span, int):
        return span
    if period is None:
        raise _no_time(option, span)
    return max(1, round(_seconds(span, period) / period))


def _median(steps: Any) -> float | None:
    return float(f"{np.median(steps):.4g}") if len(steps) else None


def _no_time(option: str, span: Span | None) -> DataError:
    return DataError(
        f"{option} {span} needs each reading's time: name --time, or give a count of rows"
    )
