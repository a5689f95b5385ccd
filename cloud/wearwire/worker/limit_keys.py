"""What limits need to know of the keys that they read: when a sample was taken, and if one is due.

A subject's `limits` has a pair for each rule that it is breaking. Under `MEMORY` it has a pair of
the same shape, whose first half holds what is remembered here.
"""

from collections.abc import Mapping
from itertools import compress
from typing import Any

import numpy as np

from wearwire.features.inputs import Floats, Indices, Inputs
from wearwire.inference.arrival_clock import ArrivalClock
from wearwire.inference.signal_quality import judge, new_memory, training_habits, training_range
from wearwire.store.subjects import Subject
from wearwire.worker.recording import Recorded

MEMORY = ""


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


def stopped_keys(
    recorded: Recorded, rows_of: Mapping[int, Indices], values: Mapping[str, Floats]
) -> dict[int, list[str]]:
    """By subject, the keys that used to come, and are absent or frozen at its last reading."""
    names, places = sorted(values), np.empty(len(recorded.readings.seconds), np.intp)
    saved = [memory_of(recorded.subjects[key]) for key in rows_of]
    memory = new_memory(keys := Inputs(tuple(names), (None,) * len(names)), len(saved))
    for place, (rows, own) in enumerate(zip(rows_of.values(), saved, strict=True)):
        places[rows] = place
        if own.get("keys") == names:
            memory[place] = np.frombuffer(bytes.fromhex(own["signal"]), "<f8")
    cells, seconds = np.column_stack([values[n] for n in names]), recorded.readings.batch.seconds()
    unknown = training_range(keys), training_habits(keys)
    dropped = judge(cells, seconds, places, memory, *unknown, needed=True).dropped
    for own, signal in zip(saved, memory.astype("<f8"), strict=True):
        own |= {"keys": names, "signal": signal.tobytes().hex()}
    return {key: [*compress(names, dropped[rows[-1]])] for key, rows in rows_of.items()}
