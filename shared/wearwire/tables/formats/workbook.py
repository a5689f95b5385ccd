"""Spreadsheets, through calamine."""

from datetime import timedelta
from itertools import islice

from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from wearwire.tables.engine import Engine
from wearwire.tables.formats.delimited import from_rows, lay_out
from wearwire.tables.formats.header import HEAD_ROWS
from wearwire.tables.formats.part import Part, Source
from wearwire.tables.options import DataOptions
from wearwire.wire.batch import as_text
from wearwire.wire.errors import DataError


def read_workbook(source: Source, engine: Engine, options: DataOptions) -> Part:
    """The sheet that --sheet names, or else the largest that is not hidden."""
    try:
        with source.open() as raw:
            book = CalamineWorkbook.from_filelike(raw)
        shown = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
        if options.sheet is not None and options.sheet not in book.sheet_names:
            raise DataError(f"--sheet: {source.name} has {book.sheet_names}, not {options.sheet!r}")
        wanted = [options.sheet] if options.sheet else shown
        sheets = (book.get_sheet_by_name(name, load_merged_cells=False) for name in wanted)
        sheet = max(sheets, key=lambda sheet: sheet.height * sheet.width)
    except CalamineError as error:
        raise DataError(f"{source.name} is not a spreadsheet that can be read: {error}") from error
    rows = [list(map(_text, row)) for row in sheet.to_python()]
    notes = []
    if options.sheet is None and len(shown) > 1:
        notes.append(f"read the largest sheet, {sheet.name!r}, of {shown} (--sheet picks another)")
    start, names = lay_out(rows[:HEAD_ROWS], options.header, notes)
    if start >= len(rows) or not names:
        raise DataError(f"{source.name} has no rows in the sheet {sheet.name!r}")
    top = 1 + (sheet.start or (0, 0))[0]

    def place(row: int) -> str:
        filled = (n for n in range(start, len(rows)) if any(map(str.strip, rows[n])))
        return f"row {top + next(islice(filled, row, None))}"

    def explain() -> str | None:
        wide = (n for n in range(start, len(rows)) if any(rows[n][len(names) :]))
        return next((f"row {top + n} has a cell under no heading" for n in wide), None)

    query = from_rows(engine, rows[start:], len(names))
    return Part(source, names, query, place, notes=notes, explain=explain)


def _text(cell: object) -> str:
    if isinstance(cell, str):
        return cell
    if isinstance(cell, bool):
        return str(cell).upper()
    return as_text(cell.total_seconds() if isinstance(cell, timedelta) else cell)
