"""When each row is due, in seconds from the start of the replay."""

import numpy as np
from numpy.typing import NDArray

from wearwire.replay.assignment import rows_by_owner
from wearwire.wire.batch import Batch
from wearwire.wire.schema import Role, Schema


class SteadyPace:
    """`rate` rows a second."""

    def __init__(self, rate: float) -> None:
        self._rate, self._rows = rate, 0

    def due(self, chunk: Batch, owners: NDArray[np.intp]) -> NDArray[np.float64]:
        self._rows += len(chunk)
        return np.arange(self._rows - len(chunk), self._rows) / self._rate


class RecordedPace:
    """`speed` times recorded time. Each subject has a clock of its own, and all start together.

    A new run, a step back or a missing time follows the row before it by the usual period.
    """

    def __init__(self, schema: Schema, speed: float) -> None:
        self._speed, self._period = speed, schema.period or 1.0
        self._run = schema.named(Role.RUN)
        self._by_subject = schema.named(Role.SUBJECT) is not None
        # For each clock, its last row: its recorded time, its run, and when it was due.
        self._last: dict[int, tuple[float, object, float]] = {}
        self._reached = 0.0

    def due(self, chunk: Batch, owners: NDArray[np.intp]) -> NDArray[np.float64]:
        seconds = chunk.seconds()
        if seconds is None:
            seconds = np.full(len(chunk), np.nan)
        runs = np.zeros(len(chunk)) if self._run is None else chunk.texts(self._run)
        due = np.empty(len(chunk))
        for clock, rows in rows_by_owner(owners if self._by_subject else np.zeros_like(owners)):
            times, run = seconds[rows], runs[rows]
            time_before, run_before, start = self._last.get(clock, (times[0], run[0], 0.0))
            with np.errstate(invalid="ignore"):
                steps = np.diff(times, prepend=time_before)
            same_run = np.concatenate([[run[0] == run_before], run[1:] == run[:-1]])
            steps[~(same_run & np.isfinite(steps) & (steps >= 0))] = self._period
            moments = start + np.cumsum(steps) / self._speed
            # A subject whose rows come late in the table carries on from now, with no burst.
            due[rows] = moments + max(self._reached - moments[0], 0)
            self._last[clock] = times[-1], run[-1], due[rows[-1]]
        self._reached = due.max()
        return due
