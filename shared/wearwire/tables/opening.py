"""The one way in: a path, a data set's name or a data frame becomes a table.

To add a file format, write its reader in `formats/` and list it in `FORMATS`.
"""

from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Protocol

from wearwire.tables import frames
from wearwire.tables.builder import TableBuilder
from wearwire.tables.engine import Engine
from wearwire.tables.files import Files, find_tables, list_files
from wearwire.tables.formats.alike import AlikeFiles
from wearwire.tables.formats.arff import read_arff
from wearwire.tables.formats.delimited import read_delimited
from wearwire.tables.formats.part import InputFile, Part
from wearwire.tables.formats.records import read_json
from wearwire.tables.formats.typed import read_parquet
from wearwire.tables.formats.workbook import read_workbook
from wearwire.tables.labelled import LabelledTable
from wearwire.tables.loading import Cells
from wearwire.tables.named import data_set, data_set_file
from wearwire.tables.options import DataOptions
from wearwire.tables.recordings.builder import RecordingBuilder
from wearwire.tables.recordings.finding import (
    find_records,
    named_record,
    refuse_unsupported,
    unread,
)
from wearwire.tables.table import Table
from wearwire.tables.ward import Ward
from wearwire.wire.errors import DataError
from wearwire.wire.schema import Role


class Format(Protocol):
    """Turns files into a `Table`. One that holds typed arrays can yield its own batches."""

    def open(self, found: Files, options: DataOptions) -> Table: ...


@dataclass(frozen=True)
class CellFormat:
    """A format of rows and cells, whose types, roles and order `TableBuilder` works out."""

    read: Callable[[InputFile, Engine, DataOptions], Part]

    def open(self, found: Files, options: DataOptions) -> Table:
        engine = Engine()

        def parts() -> Iterator[Part]:
            alike = AlikeFiles(options)
            for file in found.files:
                own = FORMATS.get(file.suffix)
                with file.reading():
                    if (part := alike.read(file)) is None:
                        part = (own if isinstance(own, CellFormat) else self).read(
                            file, engine, options
                        )
                        if len(found.files) > 1:
                            alike.learn(part)
                    yield part

        return TableBuilder(Cells(found.name, engine, parts(), found.subjects), options).read()


DELIMITED = CellFormat(read_delimited)
# By the end of a file's name. Any other is read as delimited text.
FORMATS: dict[str, Format] = {
    **dict.fromkeys((".csv", ".tsv", ".psv"), DELIMITED),
    **dict.fromkeys((".json", ".jsonl", ".ndjson"), CellFormat(read_json)),
    **dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), CellFormat(read_workbook)),
    ".arff": CellFormat(read_arff),
    ".parquet": CellFormat(read_parquet),
}


def open_table(
    source: str | Path | frames.DataFrame,
    options: DataOptions | None = None,
    *,
    need_label: bool = False,
) -> Table:
    """Read a file, folder, pattern, named data set, or pandas or Polars data frame.

    A name means the data set even beside a folder called the same; `./ward` is the folder.
    `need_label` asks for two classes or more, and a feature.
    """
    options = options or DataOptions()
    table = _open(source, options)
    table.schema = replace(table.schema, read_as=asdict(options))
    if need_label:
        require_label(table)
    return table


def _open(source: str | Path | frames.DataFrame, options: DataOptions) -> Table:
    if not isinstance(source, str | Path):
        return _table(partial(_open_frame, source), frames.NAME, options)
    if source == "ward":
        return Ward(options)
    known = data_set(source)
    path = data_set_file(str(source)) if known else named_record(source)
    files = list_files(path)
    if records := find_records(files, options.label):
        table: Table = RecordingBuilder(str(source), records, options).read()
        left_out = unread(files, records, FORMATS, options.labels)
    else:
        found = replace(find_tables(path, files, FORMATS), name=str(source))
        refuse_unsupported(found.files[0])
        opener = partial(FORMATS.get(found.files[0].suffix, DELIMITED).open, found)
        table, left_out = _table(opener, found.name, options), found.left_out
    if left_out:
        table.choices.append(
            f"left out {len(left_out):,} file(s) of other kinds, such as "
            f"{left_out[0]}; a pattern, as in 'data/*.txt', names the files to read"
        )
    if known:
        table.choices.insert(0, f"{source} is {known.origin}")
    return table


def _open_frame(frame: frames.DataFrame, options: DataOptions) -> Table:
    engine = Engine()
    part = frames.read_frame(frame, engine)
    return TableBuilder(Cells(frames.NAME, engine, [part]), options).read()


def _table(opener: Callable[[DataOptions], Table], name: str, options: DataOptions) -> Table:
    if options.detect is not None:
        raise DataError(f"--detect is for recordings (WFDB, EDF or BDF), and {name} is a table")
    if options.labels is None:
        return opener(options)
    unlabelled = replace(options, label=None, positive=None, no_label=True)
    return LabelledTable(opener(unlabelled), options)


def require_label(table: Table) -> None:
    label, classes = table.schema.named(Role.LABEL), table.schema.classes
    if label is None:
        raise DataError(f"{table.name} has no label; name the column of classes with --label")
    if len(classes) < 2:
        found = f"only one class, {classes[0]!r}" if classes else "no values"
        raise DataError(
            f"the label {label!r} of {table.name} has {found}; learning needs two "
            "(--label names another column)"
        )
    if not table.schema.features:
        raise DataError(f"{table.name} has no feature to learn from; --keep makes a column one")
