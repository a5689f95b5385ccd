"""What `simulate` trains on and what it replays, so that the served AUC is an honest one.

The online learner learns from the replay itself, so holding rows out of training is not enough.
Independent rows are shuffled, or it would learn the order of the file. Rows that depend on each
other keep their order, and their labels wait until all have been scored, or it would learn to
repeat what a subject, a neighbour or a copy was a moment ago.
"""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from wearwire.api.loading import Data
from wearwire.api.results import Progress
from wearwire.api.scoring import open_for
from wearwire.features.inputs import Indices
from wearwire.inference.model import Model
from wearwire.models.dataset import IMPLIED, Dataset
from wearwire.models.splits import FOLDS, Split, holdout, tests_a_recording, why_unmeasurable
from wearwire.tables import Table
from wearwire.tables.recordings.table import RecordingTable
from wearwire.wire.batch import Batch
from wearwire.wire.errors import DataError
from wearwire.wire.schema import Role

HELD_OUT = 0.3
# Subjects are few, and a page with only one shows little.
SUBJECTS_HELD_OUT = 0.4
# With fewer held-out subjects, the AUC depends much on which they are.
ENOUGH_SUBJECTS = 5


class HeldOut(NamedTuple):
    """`dependent` says that a label would give away the labels of the rows after it.

    Where the replayed part is too narrow to stand for the data, `whole` has all the examples.
    Where no part would give an honest figure, `measurable` is false.
    """

    training: Dataset | None
    replayed: Table | Batch
    dependent: bool = False
    notes: tuple[str, ...] = ()
    whole: Dataset | None = None
    measurable: bool = True


def hold_out(data: Data, seed: int) -> HeldOut:
    """Split by the rules of `evaluate`."""
    if data.options.no_label:
        return HeldOut(None, data.table)
    if data.table.rows is None:
        # Another seed fills the synthetic ward with other patients.
        examples = Dataset.of(data.for_fleet(len(data.table.subjects), seed + 1).labelled())
        return HeldOut(examples, data.table, True, examples.notes)
    rows = None if isinstance(data.table, RecordingTable) else data.labelled()
    examples = data.examples() if rows is None else Dataset.of(rows)
    split = holdout(examples, SUBJECTS_HELD_OUT if data.table.subjects else HELD_OUT, seed)
    training, test = split.folds[0]
    wanted = _readings_of(examples, test, whole_subjects=split.kind == "subject")
    replayed = _select(data.table.subject_batches() if rows is None else [rows], *wanted)
    if independent := split.kind == "stratified":
        replayed = replayed.take(np.random.default_rng(seed).permutation(len(replayed)))
    readings = _for_devices(replayed, examples.inputs.overlap)
    notes = (*examples.notes, split.reason)
    part = HeldOut(examples.take(training), readings, not independent, notes)
    if reason := why_unmeasurable(examples):
        note = f"No labels are sent and no AUC is measured, since {reason}."
        return part._replace(notes=(*notes, note), measurable=False)
    return part._replace(whole=examples) if _is_narrow(examples, split) else part


def _is_narrow(examples: Dataset, split: Split) -> bool:
    """Whether the test part is one stretch of a recording, or a few subjects."""
    if split.kind == "subject" and examples.subjects is not None:
        return len(np.unique(examples.subjects[split.folds[0][1]])) < ENOUGH_SUBJECTS
    return tests_a_recording(examples, split)


def cross_validated(
    examples: Dataset, method: str, budget: int | None, seed: int, progress: Progress | None
) -> dict[str, Any]:
    """The AUC that `evaluate` gives the method, and its interval. Empty where it gives none."""
    from wearwire.evaluation import cross_validation as cv
    from wearwire.evaluation.summary import Summary

    try:
        examples, split = cv.outer_split(examples, FOLDS, seed)
        specs = [cv.MethodSpec(method, budget)]
        compared = cv.cross_validate(examples, split, specs, seed, progress=progress)
    except DataError:
        return {}
    auc, low, high = Summary.of(compared, seed).scores[method]["auc"]
    return {"auc": auc, "auc_interval": [low, high]}


def all_of(data: Data, model: Model) -> HeldOut:
    """For a model that is trained already: every row, read as its training data was."""
    options, label = data.options, model.read_as.get("label")
    if data.table.rows is None:
        return HeldOut(None, data.table, dependent=not options.no_label)
    if label in data.table.schema.positions and not options.no_label:
        options = replace(options, label=options.label or label)
    table = open_for(model, data.source, options)
    return HeldOut(None, table, dependent=table.schema.named(Role.LABEL) is not None)


def _readings_of(
    examples: Dataset, test: Indices, whole_subjects: bool
) -> tuple[Indices, Indices, Indices | None]:
    """Where ranges of rows start and end: those of these examples, and between neighbours.

    Subjects that are held out of a recording are given too, since they are replayed whole.
    """
    inputs, ends = examples.inputs, examples.rows[test] + 1
    starts = ends - (inputs.window or 1)
    if not (inputs.overlap or inputs.horizon):
        return starts, ends, None
    follows = np.diff(test) == 1
    if examples.subjects is not None:
        follows &= np.diff(examples.subjects[test]) == 0
    starts[1:][follows] = np.minimum(starts[1:], ends[:-1])[follows]
    if whole_subjects and examples.subjects is not None:
        return starts, ends, np.unique(examples.subjects[test])
    return starts, ends, None


def _select(
    parts: Iterable[Batch], starts: Indices, ends: Indices, subjects: Indices | None
) -> Batch:
    """The rows of these subjects, or else those in these ranges, of a table that comes in parts."""
    kept, first = [], 0
    for part in parts:
        if subjects is not None and (name := part.schema.named(Role.SUBJECT)):
            kept.append(part.take(np.isin(part.levels(name)[1], subjects)))
        else:
            edges = ((at - first).clip(0, len(part)) for at in (starts, ends))
            opened, closed = (np.bincount(at, minlength=len(part) + 1) for at in edges)
            kept.append(part.take(np.flatnonzero(np.cumsum(opened - closed))))
        first += len(part)
    return Batch.concat(kept)


def _for_devices(rows: Batch, overlap: int) -> Batch:
    """An implied subject gets a device of its own only in a recording.

    A table of visits may name tens of thousands of people, and each device is a connection.
    """
    schema = rows.schema
    if (name := schema.read_as.get(IMPLIED)) is None:
        return rows
    if overlap or schema.named(Role.TIME):
        return rows.take(~rows.missing(name))
    return Batch(schema.with_role(name, Role.OTHER), rows.arrays)
