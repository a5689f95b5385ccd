"""Spreadsheets, through calamine."""

from datetime import timedelta

from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from wearwire.tables.engine import Engine
from wearwire.tables.formats.part import InputFile, Part
from wearwire.tables.formats.sheet import Sheet, from_rows
from wearwire.tables.options import DataOptions
from wearwire.wire.batch import as_text
from wearwire.wire.errors import DataError


def read_workbook(file: InputFile, engine: Engine, options: DataOptions) -> Part:
    """The sheet that --sheet names, or else the largest that is not hidden."""
    try:
        with file.open() as raw:
            book = CalamineWorkbook.from_filelike(raw)
        shown = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
        if options.sheet is not None and options.sheet not in book.sheet_names:
            raise DataError(f"--sheet: {file.name} has {book.sheet_names}, not {options.sheet!r}")
        wanted = [options.sheet] if options.sheet else shown
        sheets = (book.get_sheet_by_name(name, load_merged_cells=False) for name in wanted)
        sheet = max(sheets, key=lambda sheet: sheet.height * sheet.width)
    except CalamineError as error:
        raise DataError(f"{file.name} is not a spreadsheet that can be read: {error}") from error
    rows = [list(map(_text, row)) for row in sheet.to_python()]
    top = 1 + (sheet.start or (0, 0))[0]
    skipped = max(0, (options.skip or 0) + 1 - top)
    grid = Sheet(file.name, "row", lambda: enumerate(rows[skipped:], top + skipped), options)
    if options.sheet is None and len(shown) > 1:
        grid.notes.append(f"read the largest sheet, {sheet.name!r}, of {shown} (--sheet)")
    query = from_rows(engine, grid.rows(), len(grid.layout.names))
    return Part(
        file, grid.layout.names, query, grid.place, notes=grid.notes, units=grid.layout.units
    )


def _text(cell: object) -> str:
    if isinstance(cell, str):
        return cell
    if isinstance(cell, bool):
        return str(cell).upper()
    return as_text(cell.total_seconds() if isinstance(cell, timedelta) else cell)
