"""Find the column that says whose each row is, in a table where no option names one."""

import numpy as np

from wearwire.features.inputs import Indices, Inputs
from wearwire.models.leaks import neighbour_correlation
from wearwire.wire.batch import Batch
from wearwire.wire.names import IDENTIFIERS, RUNS, SUBJECTS, names_identifier, words
from wearwire.wire.schema import Role


def implied_subject(batch: Batch, y: Indices) -> str | None:
    """A column such as `patient_id` or `trial` whose values repeat. `y` is -1 without a label."""
    schema = batch.schema
    unused = (c.name for c in schema.columns if c.role in (Role.OTHER, Role.RUN))
    names = {name: set(words(name)) for name in unused if names_identifier(name)}
    people = [name for name, said in names.items() if said & SUBJECTS or said <= IDENTIFIERS]
    recording = schema.named(Role.TIME) or schema.read_as.get("window")
    runs = [name for name, said in names.items() if said & RUNS and not recording]
    for name in (*people, *runs):
        codes = batch.levels(name)[1]
        unknown = codes < 0
        if not 1 < np.count_nonzero(np.bincount(codes[~unknown])) < np.count_nonzero(~unknown):
            continue
        # A recording's row number that restarts would deal neighbours out to different folds.
        together = np.mean((codes[1:] == codes[:-1]) & ~unknown[1:]) > 0.5
        if together or not neighbour_correlation(Inputs.of(batch).cells(batch)[y >= 0], y[y >= 0]):
            return name
    return None
