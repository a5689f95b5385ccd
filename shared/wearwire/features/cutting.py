"""Choose how readings are cut into examples, from the options and from the readings' own pace."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from wearwire.features.events import USUAL_EVENTS, Events
from wearwire.features.history import MAX_REACH, History, runs_over_time
from wearwire.features.readings import (
    CHUNK_CELLS,
    GAP,
    Floats,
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
# Added to a reach, so that the shortest windows have room for jitter too.
SPARE_ROWS = 16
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
    if window is None and stride not in (None, 1):
        raise DataError("--stride needs --window")
    if history and window:
        raise DataError("--history is for rows, and cannot go with windows")
    centred = schema.named(Role.EVENT) is not None and stride is None and not history
    if window is None and not centred:
        named = schema.named(Role.SUBJECT) is not None
        wanted = runs_over_time(readings, numeric, subjects=named) if history is None else history
        return _history(readings, schema, numeric, period) if wanted else {}
    if isinstance(window, int) and not centred:
        rows = max(1, window // 4) if stride is None else _rows("--stride", stride, period)
        return {"window": window, "stride": rows, "max_gap": max_gap, "slack": SLACK}

    if schema.named(Role.TIME) is None and period is None and len(readings.rows):
        raise _no_time("--window", window)
    interval = _median(steps_of(readings, readings.marks)) if centred else None
    seconds = _seconds(window, period) if window else min(interval or 1, LONGEST_EVENT_SECONDS)
    step = seconds / 4 if stride is None else _seconds(stride, period)
    windows = _timed(readings, schema.features, numeric, seconds, step, period)
    fields: dict[str, Any] = {"max_gap": max(max_gap or 0, seconds / 4), "slack": SLACK}
    if centred:
        step = interval or seconds
        memory = min(round(1.25 * USUAL_EVENTS * step / windows.period), MAX_MEMORY_ROWS)
        wait = min(max(3 * step, seconds), 5 * seconds)
        fields["events"] = Events(replace(windows, stride=0.0), wait, memory)
    else:
        fields["timed"] = windows
    usual_rows = (max(1, round(span / windows.period)) for span in (seconds, step))
    return fields | dict(zip(("window", "stride"), usual_rows, strict=True))


def choose_horizon(readings: Readings, horizon: Span) -> Horizon:
    if isinstance(horizon, int):
        return Horizon(None, horizon)
    return Horizon(duration(horizon), _rows("--horizon", horizon, usual_step(steps_of(readings))))


def _history(
    readings: Readings, schema: Schema, numeric: list[int], period: float | None
) -> dict[str, Any]:
    history = replace(History.fit(readings, numeric), bare_time=has_bare_time(schema))
    slack = max(SLACK, GAP * (period or 0))
    return {"history": history, "max_gap": period and history.reach * period, "slack": slack}


def _timed(
    readings: Readings,
    columns: Sequence[Column],
    numeric: list[int],
    seconds: float,
    stride: float,
    period: float | None,
) -> TimedWindows:
    period = period or seconds / GUESSED_SAMPLES
    rates = [0.0] * len(columns)
    for at in numeric:
        own = usual_step(steps_of(readings, ~np.isnan(readings.cells[:, at]))) or period
        rates[at] = columns[at].rate or float(f"{1 / own:.4g}")
    # A channel that is slower than the window still gives its last value.
    slowest = max((GAP / rate for rate in rates if rate), default=0)
    reach = max(FASTER * seconds / period, min((seconds + slowest) / period, MAX_REACH))
    windows = TimedWindows(seconds, stride, tuple(rates), period, round(reach) + SPARE_ROWS)
    too_few = seconds < 1.5 * period
    if too_few or seconds > MAX_ROWS * period or sum(windows.counts) > CHUNK_CELLS:
        amount = "fewer than two" if too_few else "too many"
        raise DataError(
            f"a --window of {seconds:g} s holds {amount} readings, which come every "
            f"{windows.period:g} s; if that is wrong, give the time column's --time-unit"
        )
    return windows


def _seconds(span: Span, period: float | None) -> float:
    return span * (period or 1) if isinstance(span, int) else duration(span) or 0.0


def _rows(option: str, span: Span, period: float | None) -> int:
    if isinstance(span, int):
        return span
    if period is None:
        raise _no_time(option, span)
    return max(1, round(_seconds(span, period) / period))


def _median(steps: Floats) -> float | None:
    return float(f"{np.median(steps):.4g}") if len(steps) else None


def _no_time(option: str, span: Span | None) -> DataError:
    return DataError(
        f"{option} {span} needs each reading's time: name --time, or give a count of rows"
    )
