"""What limits need to know of their keys: when a sample was taken, and if one is due."""

from collections.abc import Mapping, Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np

from wearwire.features.inputs import Floats, Indices, Inputs
from wearwire.inference.arrival_clock import ArrivalClock
from wearwire.inference.signal_quality import judge, new_memory, training_habits, training_range
from wearwire.wire.names import find_name
from wearwire.worker.recording import Recorded
from wearwire.worker.subject_memory import memory_of


class Lacking(NamedTuple):
    """The keys of limits that a subject's readings lack.

    `stopped` ones were due, and are absent or frozen. `seldom` ones are absent, but may only be
    rare. `withheld` ones are sent in part, by a device that scores for itself.
    """

    stopped: Sequence[str] = ()
    seldom: Sequence[str] = ()
    withheld: Sequence[str] = ()


def sample_times(
    recorded: Recorded, rows_of: Mapping[int, Indices]
) -> tuple[Floats, dict[int, float]]:
    """Each reading's own time, or else one by which a backlog lasts as long as it took.

    With them comes the usual step of each subject for whom that is still being learned.
    """
    readings, learning = recorded.readings, {}
    stated, times = readings.batch.seconds(), readings.seconds.copy()
    timed = set() if stated is None else set(readings.subject_ids[np.isfinite(stated)].tolist())
    first_step = readings.batch.schema.period or 1.0
    for key in (key for key in rows_of if key not in timed):
        memory, arrivals = memory_of(recorded.subjects[key]), times[rows := rows_of[key]]
        saved = memory.get("clock") or (float(arrivals[0]), float(arrivals[0]), first_step)
        times[rows], clock = ArrivalClock(*saved).follow(arrivals)
        memory["clock"] = clock
        if clock.learning:
            learning[key] = clock.step
    return times, learning


def lacking_keys(
    recorded: Recorded, rows_of: Mapping[int, Indices], values: Mapping[str, Floats]
) -> dict[int, Lacking]:
    """For the subjects that lack any at their last reading.

    A model that reads a key knows how often it is due.
    """
    names, places = sorted(values), np.empty(len(recorded.readings.seconds), np.intp)
    saved = [memory_of(recorded.subjects[key]) for key in rows_of]
    model = recorded.group.learner.model
    keys = model.inputs if model else Inputs(tuple(names), (None,) * len(names))
    spelled = tuple(find_name(name, keys.names) or name for name in names)
    keys = Inputs(spelled, (None,) * len(names), extremes=keys.extremes, habits=keys.habits)
    memory = new_memory(keys, len(saved))
    blank, order = memory[0].tobytes().hex(), np.concatenate([*rows_of.values()])
    signals = "".join(own["signal"] if own.get("keys") == names else blank for own in saved)
    memory[:] = np.frombuffer(bytes.fromhex(signals), "<f8").reshape(memory.shape)
    sizes = np.fromiter(map(len, rows_of.values()), np.intp)
    places[order] = np.arange(len(saved)).repeat(sizes)
    cells, seconds = np.column_stack([values[n] for n in names]), recorded.readings.batch.seconds()
    usual = training_range(keys), training_habits(keys)
    quality = judge(cells, seconds, places, memory, *usual, needed=True)
    lasts = order[sizes.cumsum() - 1]
    stopped = quality.dropped[lasts]
    seldom = quality.lost[lasts] & np.isnan(cells[lasts]) & ~stopped
    signals = memory.astype("<f8").tobytes().hex(" ", len(blank) // 2)
    for own, signal in zip(saved, signals.split(), strict=True):
        own["keys"], own["signal"] = names, signal
    ids = list(rows_of)
    return {
        ids[at]: Lacking([*compress(names, stopped[at])], [*compress(names, seldom[at])])
        for at in np.flatnonzero((stopped | seldom).any(axis=1)).tolist()
    }
