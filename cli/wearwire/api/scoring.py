"""Score a user's file: read it as the model's training file was read, and answer row by row."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from wearwire.api.results import Library, Result
from wearwire.features.extractor import Extractor
from wearwire.features.inputs import Floats, Indices, Inputs
from wearwire.inference.model import Model
from wearwire.inference.signal_quality import NO_SIGNAL_CODE, OUT_OF_RANGE_CODE, STATES, judge_table
from wearwire.tables import DataOptions, Table, open_table
from wearwire.tables.as_trained import AsTrained
from wearwire.tables.frames import DataFrame, library_of, to_frame
from wearwire.tables.recordings.table import RecordingTable
from wearwire.tables.time_column import TIME_COPY
from wearwire.wire.batch import Batch
from wearwire.wire.errors import DataError, ModelMismatch
from wearwire.wire.names import find_name
from wearwire.wire.schema import Column, Kind, Role, Schema
from wearwire.wire.time_units import duration

if TYPE_CHECKING:
    from wearwire.models.dataset import Dataset

KEYS = (Role.SUBJECT, Role.RUN, Role.TIME)
REASONS = Column("reasons", Kind.TEXT)
SIGNAL = Column("signal", Kind.CATEGORY, categories=tuple(state.value for state in STATES))


@dataclass(repr=False, eq=False)
class Predictions(Result):
    """What `Model.score` returns. `to_frame()` has a row for each row of a table, and for each
    example of a recording.

    Attributes:
        answers: Each row's number, what identifies it, its risk and its class.
        notes: How the data was read, and the categories that training did not meet.
        path: The file that the answers were written to.

    >>> import wearwire.api as ww
    >>> ww.train("breast-cancer", "naive-bayes").score("breast-cancer").to_dict()["scored"]
    569
    """

    answers: Batch
    _threshold: float | None
    _index: Any
    notes: Sequence[str] = ()
    library: Library = "pandas"
    path: Path | None = None

    def to_frame(self, library: Library | None = None) -> DataFrame:
        frame = to_frame(self.answers, library or self.library)
        if self._index is not None and library != "polars":
            frame.index = self._index[self.answers["row"] - 1]
            # pandas cannot merge on, or reset, an index that is a column too.
            repeated = [c.name for c in self.answers.schema.columns if c.role is Role.OTHER]
            frame = frame.drop(columns=list(set(repeated).intersection(frame.index.names)))
        return frame

    def _facts(self) -> dict[str, Any]:
        return {
            "rows": len(self.answers),
            "scored": int((~self.answers.missing("class")).sum()),
            "threshold": self._threshold,
            "out": self.path and str(self.path),
        }


def score(
    model: Model, source: str | Path | DataFrame, options: DataOptions, reasons: bool = False
) -> Predictions:
    table = open_for(model, source, options)
    if isinstance(table, RecordingTable):
        answers = answer_examples(model, table.subject_batches(), reasons)
        return Predictions(answers, model.threshold, None, [*table.notes, *_doubts(answers)])
    batch, positions = table.read_with_positions()
    notes = [*table.notes, *model.inputs.check_values(batch)]
    library = library_of(source)
    index = source.index if library == "pandas" else None  # type: ignore[union-attr]
    answers = answer(model, batch, positions, reasons)
    notes += _doubts(answers)
    return Predictions(answers, model.threshold, index, notes, library or "pandas")


def open_for(
    model: "Model | Dataset", source: str | Path | DataFrame, options: DataOptions
) -> Table:
    """`options` override, or add to, those that the model remembers."""
    inputs, kept = model.inputs, model.read_as
    _check_cutting(inputs, options)
    if options.label is None and options.positive is None:
        options = replace(options, no_label=True)
    if isinstance(source, str) and source == "ward":
        return open_table(source, options)
    words = [name for name, known in zip(inputs.names, inputs.categories, strict=True) if known]
    # `*` must not reach the label or an identifier, which nothing here marks as such.
    missing = tuple(
        spelled
        for rule in (*options.missing, *kept.get("missing", ()))
        for spelled in ([n + rule[1:] for n in inputs.names] if rule.startswith("*=") else [rule])
    )
    keep, category = (*options.keep, *inputs.names), (*options.category, *words)
    as_trained = AsTrained(**vars(options), extremes=inputs.extremes)
    as_trained = replace(as_trained, keep=keep, category=category, missing=missing)
    try:
        table = open_table(source, as_trained)
    except DataError:
        # A column that is not there is the data's fault, not that of options the user never gave.
        inputs.found(open_table(source, options).schema)
        raise
    if isinstance(table, RecordingTable):
        detect = options.detect or kept.get("detect")
        if not detect:
            inputs.found(table.schema)
        # Other channels would bring rows of their own, and another label other events.
        own = replace(as_trained, channel=options.channel or inputs.names, detect=detect)
        if inputs.events and own.no_label and kept["label"] in table.schema.positions:
            own = replace(own, no_label=False, label=kept["label"])
        return open_table(source, own)
    if not inputs.tail_rows:
        return table
    wanted = {r.value: kept[r] for r in KEYS if kept.get(r) and table.schema.named(r) is None}
    if (time := wanted.get("time")) and time.removesuffix(TIME_COPY) in inputs.names:
        wanted["time"] = time.removesuffix(TIME_COPY)
    spelled = {role: find_name(name, table.schema.positions) for role, name in wanted.items()}
    found: dict[str, Any] = {role: name for role, name in spelled.items() if name}
    same_time = Role.TIME in found or table.schema.named(Role.TIME) == kept.get("time")
    unit = options.time_unit or (kept.get("time_unit") if same_time else None)
    if found or unit != options.time_unit:
        table = open_table(source, replace(as_trained, time_unit=unit, **found))
    what = "windows do" if inputs.window else "history does"
    table.warnings += [
        f"no column {name!r}, so {what} not break by {role}; --{role} names another"
        for role, name in wanted.items()
        if role not in found
    ]
    return table


def answer(model: Model, batch: Batch, positions: Indices, reasons: bool = False) -> Batch:
    """For each row, in the file's order: its number, what identifies it, its risk and its class.

    A label that the file has is passed on. With no positive class there is no risk: the answer is
    the likeliest class, its probability, and each class's.
    """
    proba = model.score_rows(batch)
    if model.inputs.window and np.isnan(proba).all():
        raise ModelMismatch(f"no unbroken stretch has the model's {model.inputs.window:,} rows")
    own = _decisions(model, proba)
    if (signal := _signal(model, batch)).any():
        own[SIGNAL] = signal
    if reasons:
        own[REASONS] = np.full(len(batch), None)
        for X, rows, _ in Extractor(model.inputs).chunks(batch):
            own[REASONS][rows] = _reasons(model, X, proba[rows])
    columns: dict[Column, Any] = {Column("row", Kind.INTEGER): positions + 1}
    names = filter(None, map(model.read_as.get, (Role.LABEL, *KEYS)))
    remembered = [find_name(name, batch.schema.positions) for name in names]
    shown = [c for c in batch.schema.columns if c.role is not Role.FEATURE or c.name in remembered]
    return _beside(columns, batch, shown, own).take(np.argsort(positions, kind="stable"))


def answer_examples(model: Model, subjects: Iterable[Batch], reasons: bool = False) -> Batch:
    """For each example of a recording: its subject, time and label, its risk and its class."""
    answers = []
    for batch in subjects:
        model.inputs.check_values(batch)
        label = batch.schema.named(Role.LABEL) or model.read_as.get("label")
        shown = [c for c in batch.schema.columns if c.role in KEYS or c.name == label]
        signal = _signal(model, batch)
        for X, rows, ready in Extractor(model.inputs).chunks(batch):
            own = _decisions(model, proba := model.predict_proba(X)) | {SIGNAL: signal[ready]}
            if reasons:
                own[REASONS] = _reasons(model, X, proba)
            answers.append(_beside({}, batch.take(rows), shown, own))
    if not answers:
        needed = "an event" if model.inputs.events else f"the model's {model.inputs.window:,} rows"
        raise ModelMismatch(f"no unbroken stretch has {needed}")
    whole = Batch.concat(answers)
    kept = [c for c in whole.schema.columns if c != SIGNAL or whole[c.name].any()]
    return Batch(Schema(tuple(kept)), tuple(whole[column.name] for column in kept))


def _signal(model: Model, batch: Batch) -> Indices:
    """Each row's state, as a worker would find it, or else why it would withhold a low risk."""
    # A model of release 0.1.0 that has a risk and no policy was trained on subjects over time.
    unrelated = model.alerts.cases if model.alerts else model.positive is None
    cases = unrelated and not model.inputs.tail_rows
    quality = judge_table(model.inputs, _by_subject(model, batch), cases)
    blank = (quality.empty | quality.overdue) & (not model.inputs.tail_rows)
    doubtful = quality.doubtful(model.inputs, np.arange(len(batch)))
    alone = np.select([doubtful, blank], [OUT_OF_RANGE_CODE, NO_SIGNAL_CODE])
    return np.where(quality.codes > 0, quality.codes, alone).astype("i4")


def _by_subject(model: Model, batch: Batch) -> Batch:
    """With the subject that training named, which a model of single rows does not need itself."""
    name = find_name(model.read_as.get(Role.SUBJECT) or "", batch.schema.positions)
    if name is None or batch.schema.named(Role.SUBJECT):
        return batch
    return Batch(batch.schema.with_role(name, Role.SUBJECT), batch.arrays)


def _doubts(answers: Batch) -> list[str]:
    if SIGNAL not in answers.schema.columns:
        return []
    count = int(np.count_nonzero(answers[SIGNAL.name]))
    return [
        f"{count:,} row{'s' * (count != 1)} had no signal, or a value that is critical or far "
        "outside training's, so a low risk there is no reassurance; the column `signal` says which"
    ]


def _check_cutting(inputs: Inputs, options: DataOptions) -> None:
    """A model brings its own windows, which the options may only repeat."""
    windows = inputs.timed_windows
    spans = {"window": windows and windows.seconds, "stride": windows and windows.stride}
    for name, seconds in spans.items():
        given, rows = getattr(options, name), getattr(inputs, name)
        if given in (None, rows) or math.isclose(duration(str(given)) or -1, seconds or 0):
            continue
        reads = f"--window {inputs.window} --stride {inputs.stride}" if inputs.window else "rows"
        reads = f"--window {windows.seconds:g}s" if windows else reads
        raise ModelMismatch(f"the model was trained on {reads}; leave out --window and --stride")
    if options.history not in (None, inputs.history is not None):
        was = "with" if inputs.history else "without"
        raise ModelMismatch(f"the model was trained {was} history; leave that option out")


def _decisions(model: Model, proba: Floats) -> dict[Column, Any]:
    decided = Column("class", Kind.CATEGORY, categories=model.classes)
    own: dict[Column, Any] = {decided: model.decide(proba).astype("i4")}
    if model.positive is not None:
        return {Column("risk"): proba[:, model.positive]} | own
    own[Column("probability")] = proba.max(axis=1)
    return own | {Column(f"p_{name}"): proba[:, code] for code, name in enumerate(model.classes)}


def _reasons(model: Model, X: Floats, proba: Floats) -> Any:
    return np.array(["; ".join(own) or None for own in model.reasons(X, proba)], dtype=object)


def _beside(
    first: dict[Column, Any], batch: Batch, shown: list[Column], last: dict[Column, Any]
) -> Batch:
    """Some of the batch's columns between others, renamed where their names would clash."""
    columns = dict(first)
    for column in shown:
        name, taken = column.name, {c.name.casefold() for c in (*columns, *last)}
        while name.casefold() in taken:
            name = f"input_{name}"
        columns[replace(column, name=name, role=Role.OTHER)] = batch[column.name]
    columns |= last
    return Batch(Schema(tuple(columns)), tuple(columns.values()))
