"""The floors that a subject has fallen far below, kept until it has risen above them again.

A worker with no given model takes its range from the stream. Among few subjects, a collapse that
goes on would enter that range at the next refit, and then look well.
"""

from collections.abc import Sequence

import numpy as np

from wearwire.features.inputs import Floats
from wearwire.features.readings import Mask
from wearwire.inference.signal_quality import Range
from wearwire.store.subjects import Subject
from wearwire.worker.subject_memory import memory_of, recalled

# Only this share of a floor is kept, since an early one may be too high for a well patient.
KEPT = 0.75
_FLOORS = "floors"


def load(subjects: Sequence[Subject], names: Sequence[str]) -> Floats:
    """A row for each subject, with NaN for an input that has none."""
    kept = np.full((len(subjects), len(names)), np.nan)
    for at, subject in enumerate(subjects):
        if floors := recalled(subject, _FLOORS):
            kept[at] = [floors.get(name, np.nan) for name in names]
    return kept


def save(
    subjects: Sequence[Subject],
    names: Sequence[str],
    kept: Floats,
    limits: Range,
    cells: Floats,
    outside: Mask,
) -> None:
    """`cells` and `outside` are of each subject's last reading."""
    floors = KEPT * np.where(np.isnan(limits.floors), limits.low, limits.floors)
    after = np.fmax(kept, np.where(outside & (floors > 0), floors, np.nan))
    after[cells >= after] = np.nan
    for at in np.flatnonzero(~np.isnan(np.fmax(kept, after)).all(axis=1)).tolist():
        own = zip(names, after[at].tolist(), strict=True)
        memory_of(subjects[at])[_FLOORS] = {name: floor for name, floor in own if floor > 0}
