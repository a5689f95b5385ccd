"""The one way in: a path or a data set's name becomes a table."""

from dataclasses import asdict, replace
from pathlib import Path

from wearwire.tables.builder import TableBuilder
from wearwire.tables.named import DATA_SETS, data_set_file
from wearwire.tables.options import DataOptions
from wearwire.tables.table import Table
from wearwire.tables.ward import Ward
from wearwire.wire.errors import DataError
from wearwire.wire.schema import Role


def open_table(
    source: str | Path, options: DataOptions | None = None, *, need_label: bool = False
) -> Table:
    """Read a file, folder, pattern or named data set. `need_label` asks for two classes or more.

    A name means the data set even beside a folder called the same; `./ward` is the folder.
    """
    options = options or DataOptions()
    table: Table
    if source == "ward":
        table = Ward(options)
    elif isinstance(source, str) and source in DATA_SETS:
        table = TableBuilder(data_set_file(source), options, source).read()
        known = DATA_SETS[source]
        table.choices.insert(0, f"{source} is UCI data set {known.uci_id}, by {known.credit}")
    else:
        table = TableBuilder(source, options, str(source)).read()
    table.schema = replace(table.schema, read_as=asdict(options))
    if need_label:
        label, classes = table.schema.named(Role.LABEL), table.schema.classes
        if label is None:
            raise DataError(f"{source} has no label; name the column of classes with --label")
        if len(classes) < 2:
            found = f"only one class, {classes[0]!r}" if classes else "no values"
            raise DataError(
                f"the label {label!r} of {source} has {found}; learning needs two "
                "(--label names another column)"
            )
        if not table.schema.features:
            raise DataError(f"{source} has no feature to learn from; --keep makes a column one")
    return table
