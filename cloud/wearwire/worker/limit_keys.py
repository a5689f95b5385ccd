"""What limits need to know of the keys that they read: when a sample was taken, and if one is due.

A subject's `limits` has a pair for each rule that it is breaking. Under `MEMORY` it has a pair of
the same shape, whose first half holds what is remembered here.
"""

from collections.abc import Mapping
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from wearwire.features.inputs import Floats, Indices, Inputs
from wearwire.inference.arrival_clock import ArrivalClock
from wearwire.inference.signal_quality import judge, new_memory, training_habits, training_range
from wearwire.store.subjects import Subject
from wearwire.wire.names import find_name
from wearwire.worker.recording import Recorded

MEMORY = ""


class Lacking(NamedTuple):
    """Keys that were due and are absent or frozen, and absent ones that may only be rare."""

    stopped: list[str]
    seldom: list[str]


def memory_of(subject: Subject) -> dict[str, Any]:
    """Changes to it are saved with the subject."""
    subject.limits = subject.limits or {}
    memory: dict[str, Any] = subject.limits.setdefault(MEMORY, [{}, None])[0]
    return memory


def sample_times(recorded: Recorded, rows_of: Mapping[int, Indices]) -> Floats:
    """Each reading's own time, or else one by which a backlog lasts as long as it took."""
    readings = recorded.readings
    if (stated := readings.batch.seconds()) is not None and np.isfinite(stated).any():
        return readings.seconds
    times, step = np.empty(len(readings.seconds)), readings.batch.schema.period or 1.0
    for key, rows in rows_of.items():
        memory, arrivals = memory_of(recorded.subjects[key]), readings.seconds[rows]
        saved = memory.get("clock") or (float(arrivals[0]), float(arrivals[0]), step)
        times[rows], memory["clock"] = ArrivalClock(*saved).follow(arrivals)
    return times


def lacking_keys(
    recorded: Recorded, rows_of: Mapping[int, Indices], values: Mapping[str, Floats]
) -> dict[int, Lacking]:
    """By subject, as of its last reading. A model that reads a key knows how often it is due."""
    names, places = sorted(values), np.empty(len(recorded.readings.seconds), np.intp)
    saved = [memory_of(recorded.subjects[key]) for key in rows_of]
    model = recorded.group.learner.model
    keys = model.inputs if model else Inputs(tuple(names), (None,) * len(names))
    spelled = tuple(find_name(name, keys.names) or name for name in names)
    keys = Inputs(spelled, (None,) * len(names), extremes=keys.extremes, habits=keys.habits)
    memory = new_memory(keys, len(saved))
    for place, (rows, own) in enumerate(zip(rows_of.values(), saved, strict=True)):
        places[rows] = place
        if own.get("keys") == names:
            memory[place] = np.frombuffer(bytes.fromhex(own["signal"]), "<f8")
    cells, seconds = np.column_stack([values[n] for n in names]), recorded.readings.batch.seconds()
    usual = training_range(keys), training_habits(keys)
    quality = judge(cells, seconds, places, memory, *usual, needed=True)
    lasts = [rows[-1] for rows in rows_of.values()]
    stopped = quality.dropped[lasts]
    seldom = quality.lost[lasts] & np.isnan(cells[lasts]) & ~stopped
    for own, signal in zip(saved, memory.astype("<f8"), strict=True):
        own |= {"keys": names, "signal": signal.tobytes().hex()}
    return {
        key: Lacking([*compress(names, gone)], [*compress(names, rare)])
        for key, gone, rare in zip(rows_of, stopped.tolist(), seldom.tolist(), strict=True)
    }
