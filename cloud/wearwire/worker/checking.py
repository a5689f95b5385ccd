"""Check: whether each reading can be believed, and which examples are not to be learned from."""

from typing import NamedTuple

import numpy as np
from sqlalchemy import Connection

from wearwire.features.inputs import Floats, Indices
from wearwire.features.readings import Mask
from wearwire.inference import signal_quality
from wearwire.inference.signal_quality import Quality
from wearwire.store import frames
from wearwire.store.subjects import Subject
from wearwire.worker import kept_floors, signal_memory
from wearwire.worker.recording import Recorded

# Multiples of this spread evenly over 0 to 1, whatever rhythm the labels have.
_GOLDEN = 0.6180339887498949


class Checked(NamedTuple):
    """`quality` is of the readings, and the masks are of the examples.

    An `unusable` example gets no risk, and a `doubtful` one no low risk. One that is `left_out` is
    never learned. `paces` has each subject's mean seconds between readings, by its id.
    `stopped` has the ids of those whose clock has not ticked since their last reading.
    """

    quality: Quality
    paces: dict[int, float]
    stopped: set[int]
    unusable: Mask
    doubtful: Mask
    left_out: Mask


def check(db: Connection, recorded: Recorded) -> Checked | None:
    """None if the chunk has no reading that a model reads."""
    inputs, readings, examples = recorded.inputs, recorded.readings, recorded.examples
    if inputs is None or not len(readings.batch):
        return None
    cells = examples.X if examples and not inputs.tail_rows else inputs.cells(readings.batch)
    limits, habits = recorded.group.expectations(inputs)
    if recorded.group.learner.started and not recorded.group.can_tell_classes_apart:
        # The range is that of the first few subjects, and there is no risk yet for it to guard.
        limits = signal_quality.widened(limits)
    ids, places = np.unique(readings.subject_ids, return_inverse=True)
    subjects = [recorded.subjects[key] for key in ids.tolist()]
    stopped: set[int] = set()
    if recorded.cases:
        quality, paces = signal_quality.judge_cases(cells, limits), {}
    else:
        memory = signal_memory.load(inputs, subjects)
        seconds, schema = readings.batch.seconds(), readings.batch.schema
        # In a replayed table, many rows may well share a date.
        if seconds is not None and not schema.tabular:
            stopped = set(ids[signal_quality.clocks_stopped(seconds, places, memory)].tolist())
        kept = kept_floors.load(subjects, inputs.names)
        quality = signal_quality.judge(cells, seconds, places, memory, limits, habits, kept=kept)
        if not recorded.group.row.given_model and (quality.outside.any() or (kept > 0).any()):
            lasts = np.zeros(len(ids), np.intp)
            np.maximum.at(lasts, places, np.arange(len(places)))
            last = cells[lasts], quality.outside[lasts]
            kept_floors.save(subjects, inputs.names, kept, limits, *last)
        signal_memory.save(inputs, subjects, memory)
        paces = dict(zip(ids.tolist(), signal_quality.paces(memory).tolist(), strict=True))
    if examples is None:
        return Checked(quality, paces, stopped, *np.zeros((3, 0), bool))
    unusable = quality.unusable(inputs, examples.X, examples.ready)
    left_out = unusable | quality.stale[examples.ready]
    if any(subject.readings > recorded.group.fair_share for subject in subjects):
        left_out |= _beyond_fair_share(subjects, places[examples.ready], recorded.group.fair_share)
    if left_out.any():
        frames.leave_out(db, examples.frame_ids[left_out], examples.rows[left_out])
    doubtful = quality.doubtful(inputs, examples.ready)
    return Checked(quality, paces, stopped, unusable, doubtful, left_out)


def _beyond_fair_share(subjects: list[Subject], places: Indices, share: float) -> Mask:
    """Thin out each subject's examples, so that they come as often as its fair share would."""
    readings: Floats = np.array([subject.readings for subject in subjects], float)[places]
    beyond: Mask = (readings + np.arange(len(places))) * _GOLDEN % 1 * readings >= share
    return beyond
