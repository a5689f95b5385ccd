"""A table that says whose each row is gets split by subject, even when --subject was forgotten."""

from dataclasses import replace

import numpy as np

from wearwire.models.dataset import Dataset
from wearwire.models.leaks import neighbour_correlation
from wearwire.wire.batch import Batch
from wearwire.wire.names import IDENTIFIERS, RUNS, SUBJECTS, names_identifier, words
from wearwire.wire.schema import Role


def with_implied_subjects(data: Dataset, batch: Batch) -> Dataset:
    """Takes a column such as `patient_id` or `trial` as the subject, if its values repeat.

    Options that say how rows hang together have the last word. So has --window, since windows
    that were cut without a subject may span two.
    """
    if data.subjects is not None or data.seconds is not None or data.inputs.window:
        return data
    unused = (c.name for c in batch.schema.columns if c.role in (Role.OTHER, Role.RUN))
    names = {name: set(words(name)) for name in unused if names_identifier(name)}
    people = [name for name, said in names.items() if said & SUBJECTS or said <= IDENTIFIERS]
    for name in (*people, *(name for name, said in names.items() if said & RUNS)):
        codes = batch.levels(name)[1][data.rows]
        unknown = codes < 0
        repeats = 1 < np.count_nonzero(np.bincount(codes[~unknown])) < np.count_nonzero(~unknown)
        # A recording's row number that restarts would deal neighbours out to different folds.
        together = np.mean((codes[1:] == codes[:-1]) & ~unknown[1:]) > 0.5
        if repeats and (together or neighbour_correlation(data.X, data.y) is None):
            codes[unknown] = codes.max() + 1 + np.arange(np.count_nonzero(unknown))
            note = f"{name!r} repeats, so it is taken as the subject; --drop it if it is none."
            return replace(data, subjects=codes, notes=(*data.notes, note))
    return data
