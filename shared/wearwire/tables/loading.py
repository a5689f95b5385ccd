"""Every file of a table, loaded as text into the database's table `cells`."""

import difflib
import gzip
import lzma
import re
import zipfile
import zlib
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable
from os.path import commonpath
from pathlib import Path, PurePath

import duckdb

from wearwire.tables.engine import Engine, cause, literal
from wearwire.tables.files import WORKBOOKS, find_files
from wearwire.tables.formats.arff import read_arff
from wearwire.tables.formats.delimited import read_delimited
from wearwire.tables.formats.part import Declared, InputFile, Part
from wearwire.tables.formats.records import read_json, read_parquet
from wearwire.tables.options import DataOptions
from wearwire.wire.errors import DataError
from wearwire.wire.limits import MAX_COLUMNS
from wearwire.wire.schema import Kind

DAMAGED = (zipfile.BadZipFile, gzip.BadGzipFile, lzma.LZMAError, zlib.error, EOFError)


class Cells:
    """`cells` has the VARCHAR columns `v0`, `v1`..., and a row's `rowid` is its position.

    `file_column` is the column that was added to say which file a row came from. `guarded`
    text may carry the apostrophe that keeps a formula from running.
    """

    def __init__(self, data: str | Path, engine: Engine, options: DataOptions) -> None:
        self.engine = engine
        self.name = str(data)
        self.names: list[str] = []
        self.notes: list[str] = []
        self.declared: dict[str, Declared] = {}
        self.file_column: str | None = None
        self.guarded = False
        self.rows = 0
        self._parts: list[Part] = []
        self._starts: list[int] = []
        name = self.name
        try:
            files, per_subject = find_files(data)
            for file, stem in zip(files, _stems(files), strict=True):
                name = file.name
                read = _reader(file)
                self.guarded |= read is read_delimited
                part = read(file, engine, options)
                self._append(part, stem if per_subject else None)
        except DAMAGED as error:
            raise DataError(f"{name} is damaged or cut short: {error}") from error
        except duckdb.Error as error:
            reason = re.sub(r"""( in)?( file)? .[^ ]*scratch-\d+.""", "", cause(error))
            raise DataError(f"{name} cannot be read: {reason}") from error
        self._gather_notes()
        if not self.rows:
            raise DataError(f"{self.name} has no rows")

    def find(self, name: str, option: str) -> int:
        """The column that an option names. Letter case counts only where it has to."""
        name = " ".join(name.split())
        for spell in (str, str.casefold):
            found = [n for n, known in enumerate(self.names) if spell(known) == spell(name)]
            if len(found) == 1:
                return found[0]
        close = difflib.get_close_matches(name, self.names, n=1)
        shown = ", ".join(map(repr, self.names[:30])) + ", ..." * (len(self.names) > 30)
        hint = f"did you mean {close[0]!r}?" if close else f"its columns are {shown}"
        raise DataError(f"{option}: {self.name} has no column {name!r}; {hint}")

    def place(self, position: int) -> str:
        """Where the user will find a row."""
        n = bisect_right(self._starts, position) - 1
        place = self._parts[n].place(position - self._starts[n])
        return f"{place} of {self._parts[n].file.name}" if len(self._parts) > 1 else place

    def _append(self, part: Part, stem: str | None) -> None:
        if not self._parts:
            self._create(part, stem is not None)
        elif odd := set(part.names) ^ set(self._parts[0].names):
            raise DataError(
                f"{part.file.name} and {self._parts[0].file.name} differ in the columns "
                f"{sorted(odd)[:10]}; name the files of one table by a pattern, as in 'data/p*.csv'"
            )
        positions = {name: f"v{n}" for n, name in enumerate(part.names)}
        cells = ", ".join(positions.get(name) or literal(stem or "") for name in self.names)
        insert = f"INSERT INTO cells SELECT {cells} FROM "
        try:
            [(rows,)] = self.engine.run(f"{insert} ({part.query})")
        except duckdb.InvalidInputException:
            if part.carefully is None:
                raise
            [(rows,)] = self.engine.run(f"{insert} ({part.carefully()})")
        for scratch in self.engine.folder.glob("scratch-*"):
            scratch.unlink()
        for name, declared in part.declared.items():
            earlier = self.declared.get(name, declared)
            union = dict.fromkeys(earlier.categories + declared.categories)
            self.declared[name] = Declared(declared.kind, tuple(union))
        self._parts.append(part)
        self._starts.append(self.rows)
        self.rows += rows

    def _gather_notes(self) -> None:
        """A note that many files share is given once."""
        files = defaultdict(list)
        for part in self._parts:
            for note in part.notes:
                files[note].append(part.file.name)
        for note, (first, *others) in files.items():
            where = f"{first} and {len(others):,} more" if others else first
            self.notes.append(f"{where}: {note}" if self.file_column else note)

    def _create(self, part: Part, per_subject: bool) -> None:
        self.names = list(part.names)
        if per_subject:
            self.file_column = "file" if "subject" in self.names else "subject"
            while self.file_column in self.names:
                self.file_column += "_"
            self.names.insert(0, self.file_column)
            self.declared[self.file_column] = Declared(Kind.TEXT)
        if len(self.names) > MAX_COLUMNS:
            raise DataError(f"{self.name} has {len(self.names)} columns; the most is {MAX_COLUMNS}")
        self.engine.allow(len(self.names))
        columns = ", ".join(f"v{n} VARCHAR" for n in range(len(self.names)))
        self.engine.run(f"CREATE TABLE cells ({columns})")


def _reader(file: InputFile) -> Callable[[InputFile, Engine, DataOptions], Part]:
    if file.suffix in WORKBOOKS:
        from wearwire.tables.formats.workbook import read_workbook

        return read_workbook
    readers = {".arff": read_arff, ".parquet": read_parquet}
    readers |= dict.fromkeys((".json", ".jsonl", ".ndjson"), read_json)
    return readers.get(file.suffix, read_delimited)


def _stems(files: list[InputFile]) -> list[str]:
    """A name for each file's subject: the file's, with its folders where that is not enough."""
    stems = [file.stem for file in files]
    if len(set(stems)) == len(stems):
        return stems
    root = commonpath([file.name for file in files])
    folders = [PurePath(file.name).relative_to(root).parts[:-1] for file in files]
    alike = len(set(stems)) == 1 and all(folders)
    return ["-".join(f if alike else (*f, stem)) for f, stem in zip(folders, stems, strict=True)]
