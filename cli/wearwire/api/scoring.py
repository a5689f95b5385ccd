"""Score a user's file: read it as the model's training file was read, and answer row by row."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from wearwire.api.results import Library, Result
from wearwire.features.inputs import Indices
from wearwire.inference.model import Model
from wearwire.tables import DataOptions, Table, open_table
from wearwire.tables.frames import DataFrame, library_of, to_frame
from wearwire.wire.batch import Batch
from wearwire.wire.errors import DataError, ModelMismatch
from wearwire.wire.schema import Column, Kind, Role, Schema

KEYS = (Role.SUBJECT, Role.RUN, Role.TIME)


@dataclass(repr=False, eq=False)
class Predictions(Result):
    """What `Model.score` returns. `to_frame()` has a row for each row of the data.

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
        return frame

    def _facts(self) -> dict[str, Any]:
        return {
            "rows": len(self.answers),
            "scored": int((~self.answers.missing("class")).sum()),
            "threshold": self._threshold,
            "out": self.path and str(self.path),
        }


def score(model: Model, source: str | Path | DataFrame, options: DataOptions) -> Predictions:
    table = open_for(model, source, options)
    batch, positions = table.read_with_positions()
    notes = [*table.notes, *model.inputs.check_values(batch)]
    library = library_of(source)
    index = source.index if library == "pandas" else None  # type: ignore[union-attr]
    answers = answer(model, batch, positions)
    return Predictions(answers, model.threshold, index, notes, library or "pandas")


def open_for(model: Model, source: str | Path | DataFrame, options: DataOptions) -> Table:
    """`options` override, or add to, those that the model remembers."""
    inputs, kept = model.inputs, model.read_as
    if options.window not in (None, inputs.window) or options.stride not in (None, inputs.stride):
        reads = f"--window {inputs.window} --stride {inputs.stride}" if inputs.window else "rows"
        raise ModelMismatch(f"the model was trained on {reads}; leave out --window and --stride")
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
    as_trained = replace(options, keep=keep, category=category, missing=missing)
    try:
        table = open_table(source, as_trained)
    except DataError:
        # A column that is not there is the data's fault, not that of options the user never gave.
        inputs.found(open_table(source, options).schema)
        raise
    if inputs.window is None:
        return table
    wanted = {r.value: kept[r] for r in KEYS if kept.get(r) and table.schema.named(r) is None}
    found = {role: name for role, name in wanted.items() if name in table.schema.positions}
    if found:
        unit = options.time_unit or (kept["time_unit"] if Role.TIME in found else None)
        table = open_table(source, replace(as_trained, time_unit=unit, **found))
    table.warnings += [
        f"no column {name!r}, so windows do not break by {role}; --{role} names another"
        for role, name in wanted.items()
        if role not in found
    ]
    return table


def answer(model: Model, batch: Batch, positions: Indices) -> Batch:
    """For each row, in the file's order: its number, what identifies it, its risk and its class.

    A label that the file has is passed on. With no positive class there is no risk: the answer is
    the likeliest class, its probability, and each class's.
    """
    proba = model.score_rows(batch)
    if model.inputs.window and np.isnan(proba).all():
        raise ModelMismatch(f"no unbroken stretch has the model's {model.inputs.window:,} rows")
    decided = Column("class", Kind.CATEGORY, categories=model.classes)
    own: dict[Column, Any] = {decided: model.decide(proba).astype("i4")}
    if model.positive is None:
        own[Column("probability")] = proba.max(axis=1)
        own |= {Column(f"p_{name}"): proba[:, code] for code, name in enumerate(model.classes)}
    else:
        own = {Column("risk"): proba[:, model.positive]} | own

    columns: dict[Column, Any] = {Column("row", Kind.INTEGER): positions + 1}
    remembered = [model.read_as.get(role) for role in (Role.LABEL, *KEYS)]
    for column in batch.schema.columns:
        if column.role is not Role.FEATURE or column.name in remembered:
            name, taken = column.name, {c.name.casefold() for c in (*columns, *own)}
            while name.casefold() in taken:
                name = f"input_{name}"
            columns[replace(column, name=name, role=Role.OTHER)] = batch[column.name]
    columns |= own
    answers = Batch(Schema(tuple(columns)), tuple(columns.values()))
    return answers.take(np.argsort(positions, kind="stable"))
