"""One subject's rows, turned back into evenly sampled channels and annotations."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from fractions import Fraction

import numpy as np

from wearwire.tables.recordings.record import Annotations, Floats, exact
from wearwire.wire.batch import Batch
from wearwire.wire.schema import Column, Kind, Role
from wearwire.wire.signals import grid

# A channel with no stated rate is regular if no sample is further than this from its place.
JITTER_SAMPLES = 0.25
SINCE_1970 = (1e9, 4e9)
KEYS = (Role.SUBJECT, Role.RUN, Role.TIME)


@dataclass(frozen=True, eq=False)
class Track:
    """A channel from the record's start, NaN where no sample arrived."""

    column: Column
    rate: Fraction
    values: Floats

    def converter(self) -> grid.Grid | None:
        """The steps of the converter that measured these values, if they show any."""
        distinct = np.unique(self.values[np.isfinite(self.values)])
        found = grid.find(distinct.view(np.int64), floats=True) if len(distinct) > 1 else None
        if found and found[0].denominator > 1:
            # Counts that were rescaled and rounded lie evenly only on the units that they became.
            return replace(found[0], step=1, denominator=1, phase=0)
        return found[0] if found else None


@dataclass
class Tracks:
    """`notes` tell what the formats cannot hold as it was sent."""

    start: datetime | None
    channels: list[Track] = field(default_factory=list)
    annotations: dict[str, Annotations] = field(default_factory=dict)
    label: str | None = None
    notes: list[str] = field(default_factory=list)


def to_tracks(rows: Batch) -> Tracks:
    """The rows are in order of time. What is irregular, or not a number, becomes annotations."""
    schema, name = rows.schema, rows.schema.named(Role.TIME) or ""
    times = rows[name]
    if stamped := schema[name].kind is Kind.TIMESTAMP:
        seconds = (times - times[0]).astype(np.float64) / 1e6
        tracks = Tracks(times[0].item())
    else:
        seconds, first = (times - times[0]) * schema.time_unit, times[0] * schema.time_unit
        stamped = SINCE_1970[0] < first < SINCE_1970[1]
        tracks = Tracks(datetime(1970, 1, 1) + timedelta(seconds=first) if stamped else None)
        tracks.notes += [f"its time 0 is {times[0]} in the readings"] * bool(first and not stamped)
    tracks.label = schema.named(Role.LABEL)
    for column in schema.columns:
        present = ~rows.missing(column.name)
        if column.role in KEYS or not present.any():
            continue
        numeric = column.kind in (Kind.NUMBER, Kind.INTEGER) and column.role is not Role.LABEL
        if numeric and (
            track := _track(
                column, seconds[present], rows.numbers(column.name)[present], tracks.notes
            )
        ):
            tracks.channels.append(track)
        elif numeric:
            texts = [f"{value} {column.unit or ''}".strip() for value in rows[column.name][present]]
            tracks.annotations[column.name] = Annotations.points(seconds[present], texts)
        else:
            tracks.annotations[column.name] = _stretches(rows, column, seconds)
    event, label = schema.named(Role.EVENT), tracks.label
    if event and label and (rows.missing(event) == rows.missing(label)).all():
        tracks.annotations.pop(event, None)
    return tracks


def _track(column: Column, seconds: Floats, values: Floats, notes: list[str]) -> Track | None:
    for rate in _rates(column, seconds):
        places = np.rint(seconds * float(rate)).astype(np.int64)
        off = np.abs(seconds - places / float(rate)).max()
        # Spreading a few samples over very many places would only fill the disk.
        sparse = places[-1] > 1000 * len(places) + 10**6
        regular = column.rate or off * rate <= JITTER_SAMPLES
        if regular and not sparse and np.diff(places).all():
            samples = np.full(places[-1] + 1, np.nan)
            samples[places] = np.where(np.isfinite(values), values, np.nan)
            if off > 2e-6:
                notes.append(
                    f"{column.name}'s times move by up to {off:.3g} s, to {float(rate):g} Hz"
                )
            return Track(column, rate, samples)
    return None


def _rates(column: Column, seconds: Floats) -> Iterator[Fraction]:
    if column.rate:
        yield exact(column.rate)
    elif len(seconds) > 2 and (step := float(np.median(np.diff(seconds)))) > 0:
        for digits in (2, 4):
            yield (
                exact(float(f"{1 / step:.{digits}g}"))
                if step < 1
                else 1 / exact(float(f"{step:.{digits}g}"))
            )


def _stretches(rows: Batch, column: Column, seconds: Floats) -> Annotations:
    """Neighbouring rows with one value are an interval. If none has a neighbour, all are points."""
    texts, codes = rows.levels(column.name)
    firsts = np.flatnonzero(np.diff(codes, prepend=-2))
    stops = np.append(firsts[1:], len(codes))
    firsts, stops = firsts[codes[firsts] >= 0], stops[codes[firsts] >= 0]
    spelled = np.array(texts, object)[codes[firsts]]
    if (stops - firsts == 1).all():
        return Annotations.points(seconds[firsts], spelled)
    last = seconds[-1] + (rows.schema.period or seconds[-1] - seconds[-2])
    return Annotations(seconds[firsts], np.append(seconds, last)[stops], spelled)
