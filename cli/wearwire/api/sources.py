"""The sources that `evaluate` trains and tests on, as examples beside the rows they came from."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from wearwire.api.loading import Data, Source
from wearwire.api.scoring import open_for
from wearwire.evaluation.news2 import names_vitals
from wearwire.evaluation.scores import set_aside
from wearwire.models.dataset import IMPLIED, Dataset
from wearwire.tables.recordings.table import RecordingTable
from wearwire.wire.batch import Batch
from wearwire.wire.errors import DataError


class Examined(NamedTuple):
    """`rows` is None for a recording that need not be held in memory all at once."""

    data: Data
    examples: Dataset
    rows: Batch | None
    notes: Sequence[str] = ()

    def batches(self) -> Iterable[Batch]:
        return self.data.table.subject_batches() if self.rows is None else [self.rows]

    @property
    def length(self) -> int:
        return self.data.table.rows or 0 if self.rows is None else len(self.rows)


def examine(data: Data, scores: Sequence[str], whole: bool) -> Examined:
    """`scores` are columns to set aside, and `whole` asks for the rows in any case."""
    table = data.table
    if isinstance(table, RecordingTable) and not (whole or scores or names_vitals(table.schema)):
        return Examined(data, data.examples(), None)
    rows = set_aside(data.labelled(), [name for name in scores if name not in data.options.keep])
    return Examined(data, Dataset.of(rows), rows)


def examine_test(source: Source, training: Examined) -> Examined:
    """Read as the training data was, unless it is loaded already with options of its own."""
    known, options = training.examples, training.data.options
    if isinstance(source, Data):
        options = source.options
        source = source.source
    positive = None if known.positive is None else known.classes[known.positive]
    label = options.label or known.read_as["label"]
    options = replace(options, label=label, positive=options.positive or positive, no_label=False)
    try:
        data = Data(source, options, open_for(known, source, options))
        implied = training.rows and training.rows.schema.read_as.get(IMPLIED)
        if implied and options.subject is None and implied in data.table.schema.positions:
            options = replace(options, subject=implied)
            data = Data(source, options, open_for(known, source, options))
        if training.rows is None and isinstance(data.table, RecordingTable):
            return Examined(data, data.examples(known.inputs), None, data.table.warnings)
        rows = data.labelled()
        notes = [*data.table.warnings, *known.inputs.check_values(rows)]
        return Examined(data, Dataset.of(rows, inputs=known.inputs), rows, notes)
    except DataError as error:
        raise DataError(f"--test: {error}") from error
