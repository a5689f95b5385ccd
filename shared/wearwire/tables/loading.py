"""Every file of a table, loaded as text into the database's table `cells`."""

import difflib
import re
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from itertools import accumulate

from wearwire.tables.engine import Engine, literal, literals
from wearwire.tables.formats.part import JOINED, Declared, Part, merged_order
from wearwire.wire.errors import DataError
from wearwire.wire.limits import MAX_COLUMNS
from wearwire.wire.schema import Kind

BYTES_AT_ONCE = 1 << 24
PAIR_SAMPLE_CELLS = 30_000
PAIR = r"((?:[4-9]|[1-3]\d)\d(?:\.\d+)?) ?/ ?(\d{2,3}(?:\.\d+)?)(?: ?mm ?Hg)?"


class Cells:
    """`cells` has the VARCHAR columns `v0`, `v1`..., and a row's `rowid` is its position.

    `subjects`, if given, name each part's subject in an added first column, `file_column`. Parts
    are `uneven` if some lack columns that others have; those cells are missing.
    """

    def __init__(
        self, name: str, engine: Engine, parts: Iterable[Part], subjects: Sequence[str] = ()
    ) -> None:
        self.name, self.engine = name, engine
        self.names: list[str] = []
        self.notes: list[str] = []
        self.declared: dict[str, Declared] = {}
        self.units: dict[str, str] = {}
        self.file_column: str | None = None
        self._halves: dict[str, list[str]] = {}
        self._parts: list[Part] = []
        self._subjects = subjects
        self._added = int(bool(subjects))
        self._load(parts)
        self.time = self._parts[0].time
        self.uneven = any(len(part.names) < len(self.names) for part in self._parts)
        self.guarded = any(part.guarded for part in self._parts)
        self.delimiters = {part.delimiter for part in self._parts if part.delimiter}
        self._gather_notes()
        query = f"SELECT {'part' if subjects else 0} AS n, count(*) FROM cells GROUP BY n"
        counts = Counter[int](dict(engine.run(query)))
        *self._starts, self.rows = accumulate(
            (counts[n] for n in range(len(self._parts))), initial=0
        )
        if not self.rows:
            raise DataError(f"{self.name} has no rows")
        if subjects:
            self._add_subjects()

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

    def find_all(self, name: str, option: str) -> list[int]:
        """As `find`, but the name of a column that was split in two stands for both."""
        return [self.find(half, option) for half in self._halves.get(name.casefold(), [name])]

    def split_pairs(self, whole: Collection[str]) -> None:
        """Make two columns of one that holds `120/80`, unless `whole` names it."""
        exempt = {name.casefold() for name in whole}
        free = [
            n
            for n, name in enumerate(self.names)
            if name not in self.declared and name.casefold() not in exempt
        ]
        if not free:
            return
        sample = f"(FROM cells LIMIT {max(100, PAIR_SAMPLE_CELLS // len(self.names))})"
        paired = self.engine.run(f"""
            SELECT n FROM (
                SELECT unnest({free}) AS n, unnest([{", ".join(f"v{n}" for n in free)}]) AS cell
                FROM {sample})
            WHERE contains(cell, '/') OR cell BETWEEN '0' AND ':' GROUP BY n
            HAVING count(*) < 2 * count(*) FILTER (
                contains(cell, '/') AND regexp_full_match(trim(cell), '{PAIR}'))""")
        if not paired:
            return
        columns = {}
        for n, name in enumerate(self.names):
            halves = [f"{name}.0", f"{name}.1"]
            if (n,) not in paired or set(halves) & set(self.names):
                columns[name] = f"v{n}"
                continue
            # Any other cell stays as it is, to be reported. A lone number is the first of the two.
            others = (f"v{n}", f"if(try_cast(v{n} AS DOUBLE) IS NULL, v{n}, NULL)")
            for group, (half, other) in enumerate(zip(halves, others, strict=True), 1):
                number = f"regexp_extract(trim(v{n}), '^{PAIR}$', {group})"
                columns[half] = f"coalesce(nullif({number}, ''), {other})"
            self._halves[name.casefold()] = halves
            self.notes.append(f"{name!r} holds two numbers, read as {' and '.join(halves)}")
        self._rearrange(columns)

    def _load(self, parts: Iterable[Part]) -> None:
        waiting: list[Part] = []
        held = 0
        for part in parts:
            alike = waiting and (part.query, part.names) == (waiting[0].query, waiting[0].names)
            if waiting and (not alike or held > BYTES_AT_ONCE):
                self._insert(waiting)
            held = held * bool(waiting) + len(part.lines)
            waiting.append(part)
            if not part.lines:
                self._insert(waiting)
        if waiting:
            self._insert(waiting)

    def _insert(self, parts: list[Part]) -> None:
        """Add parts that share a query, and empty the list."""
        first = parts[0]
        columns = [f"v{n + self._added}" for n in self._columns_for(first)]
        cells = [f"v{n}" for n in range(len(columns))]
        if self._subjects:
            columns.append("part")
            cells.append("part" if first.lines else str(len(self._parts)))
        joined = self.engine.scratch()
        with joined.open("wb") as out:
            for n, part in enumerate(parts, len(self._parts)):
                start = f"{n}{part.delimiter}".encode()
                out.write(start + part.lines[:-1].replace(b"\n", b"\n" + start) + b"\n")
        query = first.query.replace(JOINED, literal(joined))
        with first.file.reading():
            self.engine.run(
                f"INSERT INTO cells ({', '.join(columns)}) SELECT {', '.join(cells)} FROM ({query})"
            )
        for scratch in [joined] if first.lines else self.engine.folder.glob("scratch-*"):
            scratch.unlink()
        for name, declared in first.declared.items():
            earlier = self.declared.get(name, declared)
            union = dict.fromkeys(earlier.categories + declared.categories)
            self.declared[name] = Declared(declared.kind, tuple(union))
        self.units |= first.units
        self._parts += [replace(part, query="", lines=b"", names=first.names) for part in parts]
        parts.clear()

    def _columns_for(self, part: Part) -> list[int]:
        """The table's column for each of a part's, which is added if it is new."""
        known = {name.casefold(): name for name in self.names if name not in part.names}
        part.names = [n if n in self.names else known.pop(n.casefold(), n) for n in part.names]
        new = [name for name in part.names if name not in self.names]
        if self._parts and len(part.names) - len(new) < max(len(part.names), len(self.names)):
            numbered = all(name == part.time or re.fullmatch(r"c\d+", name) for name in part.names)
            if numbered or len(new) == len(part.names):
                raise DataError(
                    f"{part.file.name} and {self._parts[0].file.name} differ in the columns "
                    f"{sorted(set(part.names) ^ set(self.names))[:10]}; name the files of one "
                    "table by a pattern, as in 'data/p*.csv'"
                )
        added = [f"v{n} VARCHAR" for n, _ in enumerate(new, len(self.names) + self._added)]
        self._rename(self.names + new)
        if not self._parts:
            self.engine.run(
                f"CREATE TABLE cells ({', '.join(added)}{', part INTEGER' * bool(self._subjects)})"
            )
        for column in added if self._parts else ():
            self.engine.run(f"ALTER TABLE cells ADD COLUMN {column}")
        positions = {name: n for n, name in enumerate(self.names)}
        return [positions[name] for name in part.names]

    def _add_subjects(self) -> None:
        taken = {name.casefold() for name in self.names}
        self.file_column = "file" if "subject" in taken else "subject"
        while self.file_column in taken:
            self.file_column += "_"
        self.declared[self.file_column] = Declared(Kind.TEXT)
        subject = f"[{literals(self._subjects)}][part + 1]"
        self.engine.run(f"""ALTER TABLE cells ALTER part TYPE VARCHAR USING {subject};
            ALTER TABLE cells RENAME part TO v0""")
        order = [self.file_column, *merged_order(part.names for part in self._parts)]
        self._rename([self.file_column, *self.names])
        if order != self.names:
            self._rearrange({name: f"v{self.names.index(name)}" for name in order})

    def _rearrange(self, columns: dict[str, str]) -> None:
        """Give the table these columns, each from SQL over the present ones."""
        self._rename(list(columns))
        cells = ", ".join(f"{sql} AS v{n}" for n, sql in enumerate(columns.values()))
        self.engine.run(f"CREATE OR REPLACE TABLE cells AS SELECT {cells} FROM cells")

    def _rename(self, names: list[str]) -> None:
        if len(names) > MAX_COLUMNS:
            raise DataError(f"{self.name} has {len(names)} columns; the most is {MAX_COLUMNS}")
        if len(names) > len(self.names):
            self.engine.allow(len(names))
        self.names = names

    def _gather_notes(self) -> None:
        """A note that many files share is given once."""
        files = defaultdict(list)
        for part in self._parts:
            for note in part.notes:
                files[note].append(part.file.name)
        for note, (first, *others) in files.items():
            where = f"{first} and {len(others):,} more" if others else first
            self.notes.append(f"{where}: {note}" if self._subjects else note)
