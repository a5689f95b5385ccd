"""What `simulate` trains on and what it replays, so that the served AUC is an honest one.

The online learner learns from the replay itself, so holding rows out of training is not enough.
Independent rows are shuffled, or it would learn the order of the file. Rows that depend on each
other keep their order, and their labels wait until all have been scored, or it would learn to
repeat what a subject, a neighbour or a copy was a moment ago.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from wearwire.api.loading import Data
from wearwire.api.scoring import open_for
from wearwire.features.inputs import Indices
from wearwire.inference.model import Model
from wearwire.models.dataset import IMPLIED, Dataset
from wearwire.models.splits import holdout
from wearwire.tables import Table
from wearwire.wire.batch import Batch
from wearwire.wire.schema import Role

HELD_OUT = 0.3
# Subjects are few, and a page with only one shows little.
SUBJECTS_HELD_OUT = 0.4


class HeldOut(NamedTuple):
    """`dependent` says that a label would give away the labels of the rows after it."""

    training: Dataset | None
    replayed: Table | Batch
    dependent: bool = False
    notes: tuple[str, ...] = ()


def hold_out(data: Data, seed: int) -> HeldOut:
    """Split by the rules of `evaluate`."""
    if data.options.no_label:
        return HeldOut(None, data.table)
    if data.table.rows is None:
        # Another seed fills the synthetic ward with other patients.
        examples = Dataset.of(data.for_fleet(len(data.table.subjects), seed + 1).labelled())
        return HeldOut(examples, data.table, True, examples.notes)
    rows = data.labelled()
    examples = Dataset.of(rows)
    split = holdout(examples, SUBJECTS_HELD_OUT if data.table.subjects else HELD_OUT, seed)
    training, test = split.folds[0]
    replayed = _readings_of(examples, test, len(rows))
    if independent := split.kind == "stratified":
        replayed = np.random.default_rng(seed).permutation(replayed)
    readings = _for_devices(rows.take(replayed), examples.inputs.window)
    notes = (*examples.notes, split.reason)
    return HeldOut(examples.take(training), readings, not independent, notes)


def all_of(data: Data, model: Model) -> HeldOut:
    """For a model that is trained already: every row, read as its training data was."""
    options, label = data.options, model.read_as.get("label")
    if data.table.rows is None:
        return HeldOut(None, data.table, dependent=not options.no_label)
    if label in data.table.schema.positions and not options.no_label:
        options = replace(options, label=options.label or label)
    table = open_for(model, data.source, options)
    return HeldOut(None, table, dependent=table.schema.named(Role.LABEL) is not None)


def _readings_of(examples: Dataset, test: Indices, rows: int) -> Indices:
    """The rows of these examples, and those between neighbouring windows of one subject."""
    window = examples.inputs.window
    ends = examples.rows[test] + 1
    starts = ends - (window or 1)
    if window:
        follows = np.diff(test) == 1
        if examples.subjects is not None:
            follows &= np.diff(examples.subjects[test]) == 0
        starts[1:][follows] = np.minimum(starts[1:], ends[:-1])[follows]
    opened, closed = (np.bincount(at, minlength=rows + 1) for at in (starts, ends))
    return np.flatnonzero(np.cumsum(opened - closed))


def _for_devices(rows: Batch, window: int | None) -> Batch:
    """An implied subject gets a device of its own only in a recording.

    A table of visits may name tens of thousands of people, and each device is a connection.
    """
    schema = rows.schema
    if (name := schema.read_as.get(IMPLIED)) is None:
        return rows
    if window or schema.named(Role.TIME):
        return rows.take(~rows.missing(name))
    columns = tuple(replace(c, role=Role.OTHER) if c.name == name else c for c in schema.columns)
    return Batch(replace(schema, columns=columns), rows.arrays)
