"""The examples of the events in some stretches, and what later events need of them.

An event is compared with those before it. A stream keeps their windows, and so cuts each only once.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from wearwire.features.clock import Clock, pairs
from wearwire.features.events import USUAL_EVENTS, Events
from wearwire.features.readings import Floats, Indices, Readings, Stretches

BLOCK_CELLS = 1 << 17


class PastEvents(NamedTuple):
    """A stretch's last complete events: each one's place in it, signals, and interval after."""

    places: Indices
    signals: Floats
    intervals: Floats


class EventExamples:
    """`rows` has the events that the new rows complete, and `ready` the row that completes each.

    The marks here are numbered in order, and so is a list of all events: for each stretch, any
    that are `past` and then its marks.
    """

    def __init__(
        self, events: Events, stretches: Stretches, past: Sequence[PastEvents | None]
    ) -> None:
        self._events, self._stretches = events, stretches
        self._clock = clock = Clock(stretches, events.windows.period)
        readings, starts = stretches.readings, stretches.starts
        self._marks = marks = np.flatnonzero(readings.marks)
        lasts = starts.searchsorted(starts[marks], "right") - 1
        ends, waited = events.limits(clock, marks)
        ready = np.maximum(ends, waited)
        self._complete, self._ends = ready <= lasts, np.minimum(ends, lasts)
        wanted = self._complete & stretches.new[np.minimum(ready, lasts)]
        self.rows, self.ready = marks[wanted], ready[wanted]

        waited = np.minimum(waited, lasts)
        intervals = clock.seconds[waited] - clock.seconds[marks]
        intervals = np.where(readings.marks[waited], intervals.clip(max=events.wait), events.wait)
        self._past = [own for own in past if own is not None]
        counts = [0 if own is None else len(own.places) for own in past]
        # Past events belong to the stretch in which their stream's tail ends.
        fresh = np.flatnonzero(stretches.new)
        tail_ends = fresh[fresh.searchsorted(np.append(0, stretches.stops[:-1]))] - 1
        whose = np.append(starts[tail_ends].repeat(counts), starts[marks])
        places = np.concatenate([*(own.places for own in self._past), readings.lengths[marks]])
        intervals = np.concatenate([*(own.intervals for own in self._past), intervals])
        # For each event in the list, its number among the marks, which is negative if it is past.
        order = np.argsort(whose, kind="stable")
        self._numbers, self._listed = order - sum(counts), np.flatnonzero(order >= sum(counts))
        self._keys, self._intervals = pairs(whose, places)[order], intervals[order]
        self._last_cut: tuple[slice, Floats, Floats] | None = None

    def cut(self, rows: Indices) -> Floats:
        """The examples of some of `self.rows`."""
        events, numbers = self._events, self._marks.searchsorted(rows)
        own = self._listed[numbers]
        counts = own - self._keys.searchsorted(self._keys[own] - 1j * events.memory)
        earlier = np.maximum(own[:, None] - np.arange(1, USUAL_EVENTS + 1), 0)
        earlier = np.where(np.arange(USUAL_EVENTS) < counts[:, None], earlier, -1)
        first, windows, signals = self._windows(numbers[0] - USUAL_EVENTS, numbers[-1] + 1)
        places = np.where(earlier < 0, -1, self._among(earlier, first, len(windows)))
        with np.errstate(all="ignore"):
            usual, signals = _median_of(signals, places), signals[numbers - first]
            columns = [windows[numbers - first], signals - usual]
            for part in events.signal_parts:
                signal, its_usual = signals[:, part], usual[:, part]
                both, power, usual_power = (
                    np.multiply(a, b, dtype=np.float64).sum(axis=1)
                    for a, b in ((signal, its_usual), (signal, signal), (its_usual, its_usual))
                )
                columns += [both / np.sqrt(power * usual_power), np.log(power / usual_power) / 2]
            intervals = np.where(earlier < 0, np.nan, self._intervals[earlier])
            (before, one_earlier), after = intervals.T[:2], self._intervals[own]
            usual = _median(intervals)
            ratios = before / usual, after / usual, one_earlier / usual, after / before
            X = np.column_stack([*columns, before, after, usual, *ratios]).astype(np.float32)
        X[np.isinf(X)] = np.nan
        return X

    def tails(self) -> tuple[list[Readings], list[PastEvents | None]]:
        """What each stream goes on from. A complete event is past, and has no mark in the tail."""
        events, stretches, marks = self._events, self._stretches, self._marks
        lasts = stretches.stops - 1
        starts, waiting = stretches.starts[lasts], np.append(marks[~self._complete], lasts[-1])
        oldest = np.minimum(waiting[waiting.searchsorted(starts)], lasts)
        firsts = events.windows.first_rows(self._clock, oldest)
        unmarked = stretches.readings.marks.copy()
        unmarked[marks[self._complete]] = False
        kept = stretches._replace(readings=stretches.readings._replace(marks=unmarked))
        tails = kept.tails(np.minimum(stretches.stops - firsts, events.reach), self._clock.seconds)

        stops = self._keys.searchsorted(pairs(starts, stretches.readings.lengths[oldest]))
        begins = np.maximum(self._keys.real.searchsorted(starts), stops - USUAL_EVENTS)
        listed = [np.arange(*own) for own in zip(begins.tolist(), stops.tolist(), strict=True)]
        numbers = self._numbers[np.concatenate(listed)]
        numbers = numbers[numbers >= 0]
        wanted = (numbers[0], numbers[-1] + 1) if len(numbers) else (0, 0)
        first, windows, signals = self._windows(*wanted)
        among = self._among(slice(None), first, len(windows))
        places = self._keys.imag.astype(np.int64)
        return tails, [
            PastEvents(places[own], signals[among[own]], self._intervals[own]) if len(own) else None
            for own in listed
        ]

    def _windows(self, first: int, stop: int) -> tuple[int, Floats, Floats]:
        """For these marks or more: the first one's number, their windows, and their signals.

        Each signal is less its median. Those of the past events follow, and then a row of NaN.
        """
        first, last = max(first, 0), self._last_cut
        if last is None or (first < stop and not last[0].start <= first < stop <= last[0].stop):
            cells, some = self._stretches.readings.cells, slice(first, stop)
            windows = self._events.windows.sample(cells, self._clock, self._ends[some])
            parts = [windows[:, block.columns] for block in self._events.signals]
            with np.errstate(all="ignore"):
                own = np.hstack([windows[:, :0], *(p - _median(p)[:, None] for p in parts)])
            none = np.full((1, own.shape[1]), np.nan, own.dtype)
            signals = np.concatenate([own, *(past.signals for past in self._past), none])
            self._last_cut = last = some, windows, signals
        return last[0].start, *last[1:]

    def _among(self, listed: Indices | slice, first: int, count: int) -> Indices:
        """Where events of the list are among the signals of `count` marks from the `first`."""
        numbers, past = self._numbers[listed], len(self._numbers) - len(self._marks)
        return np.where(numbers < 0, count + past + numbers, numbers - first)


def _median_of(values: Floats, rows: Indices) -> Floats:
    """For each row of `rows`, the median of those rows of `values`."""
    medians = np.empty((len(rows), values.shape[1]), values.dtype)
    size = max(1, BLOCK_CELLS // max(rows.shape[1] * values.shape[1], 1))
    for start in range(0, len(rows), size):
        part = slice(start, start + size)
        medians[part] = _median(values[rows[part]].swapaxes(1, 2))
    return medians


def _median(values: Floats) -> Floats:
    """The lower median along the last axis, skipping NaN, and many times faster than numpy's."""
    ordered = values.copy()
    ordered.sort()
    medians = ordered[..., (values.shape[-1] - 1) // 2].copy()
    if (gaps := np.isnan(ordered[..., -1])).any():
        ordered = ordered[gaps]
        middle = np.maximum((~np.isnan(ordered)).sum(axis=1) - 1, 0) // 2
        medians[gaps] = ordered[np.arange(len(ordered)), middle]
    return medians
