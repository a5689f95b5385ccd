"""Thousands of small files of numbers under one header, read without studying each one's layout."""

from dataclasses import replace

from wearwire.tables.formats.part import JOINED, InputFile, Part
from wearwire.tables.formats.sheet import scan
from wearwire.tables.options import DataOptions

SMALL_BYTES = 1 << 17
# What numbers, NaN, dates and times are written with. No remark, total or header is.
NUMERIC = b"0123456789.+-eENAa:/TZ "


class AlikeFiles:
    """Knows the header of the last file that was a plain table, and reads others that have it."""

    def __init__(self, options: DataOptions) -> None:
        # A null loads quicker than the word NaN, which only --category takes as a value.
        self._null = "" if options.category else "NaN"
        self._header = b""
        self._model: Part | None = None

    def learn(self, part: Part) -> None:
        """A plain table is one line of names and then only its rows."""
        if part.lines and part.delimiter and not part.notes and not part.units:
            header, _, lines = _content(part.file).partition(b"\n")
            if lines == part.lines and header.count(part.delimiter.encode()) + 1 == len(part.names):
                self._header = header + b"\n"
                query = f"FROM {scan(JOINED, len(part.names), part.delimiter, True, self._null)}"
                self._model = replace(part, query=query, place=lambda row: f"line {row + 2}")

    def read(self, file: InputFile) -> Part | None:
        """None for a file that is not plainly the same."""
        if (model := self._model) is None or file.suffix != model.file.suffix:
            return None
        content = _content(file)
        lines = content[len(self._header) :]
        empty = (model.delimiter or "").encode() * (len(model.names) - 1) + b"\n"
        outline = lines.translate(None, NUMERIC)
        regular = lines and outline == empty * (len(outline) // len(empty))
        if not regular or not content.startswith(self._header):
            return None
        # A row of empty cells is no row, and one that begins with an empty cell may be a total.
        if (
            b"\n " in content
            or (len(empty) > 1 and b"\n" + empty[:1] in content)
            or b"\n\n" in content
        ):
            return None
        return replace(model, file=file, lines=lines)


def _content(file: InputFile) -> bytes:
    """With each line ended by one line feed. Empty for a large file."""
    with file.open() as raw:
        content = raw.read(SMALL_BYTES)
    if len(content) == SMALL_BYTES:
        return b""
    return (content.replace(b"\r\n", b"\n") if b"\r" in content else content).rstrip(b"\n") + b"\n"
