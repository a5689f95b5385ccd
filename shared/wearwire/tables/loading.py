"""Every file of a table, loaded as text into the database's table `cells`."""

import difflib
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import zip_longest

from wearwire.tables.engine import Engine, literal
from wearwire.tables.formats.part import Declared, Part
from wearwire.wire.errors import DataError
from wearwire.wire.limits import MAX_COLUMNS
from wearwire.wire.schema import Kind


class Cells:
    """`cells` has the VARCHAR columns `v0`, `v1`..., and a row's `rowid` is its position.

    `subjects`, if given, name each part's subject in an added column, `file_column`.
    """

    def __init__(
        self, name: str, engine: Engine, parts: Iterable[Part], subjects: Sequence[str] = ()
    ) -> None:
        self.name, self.engine = name, engine
        self.names: list[str] = []
        self.notes: list[str] = []
        self.declared: dict[str, Declared] = {}
        self.file_column: str | None = None
        self.rows = 0
        self._parts: list[Part] = []
        self._starts: list[int] = []
        for part, subject in zip_longest(parts, subjects):
            with part.file.reading():
                self._append(part, subject)
        self.guarded = any(part.guarded for part in self._parts)
        self.delimiters = {part.delimiter for part in self._parts if part.delimiter}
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
        [(rows,)] = self.engine.run(f"INSERT INTO cells SELECT {cells} FROM ({part.query})")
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
