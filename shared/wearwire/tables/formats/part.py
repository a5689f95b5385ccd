"""What every format's reader takes and gives."""

import io
import unicodedata
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from typing import IO

import charset_normalizer

from wearwire.wire.errors import DataError
from wearwire.wire.schema import Kind

# Short files fit many code pages equally well, so any other has to be named by --encoding.
ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
SAMPLE_BYTES = 1 << 20


@dataclass(frozen=True)
class InputFile:
    """A file, or a member of an archive. `stem` and `suffix` are those left after unpacking."""

    name: str
    stem: str
    suffix: str
    open: Callable[[], AbstractContextManager[IO[bytes]]]

    @contextmanager
    def text(self, encoding: str | None) -> Iterator[IO[str]]:
        with self.open() as raw:
            sample = raw.read(SAMPLE_BYTES)
            # The sample must not end within a character.
            while len(sample) >= SAMPLE_BYTES and sample[-1] >= 0x80 and (more := raw.read(4)):
                sample += more
        matches = charset_normalizer.from_bytes(sample, cp_isolation=ENCODINGS, threshold=1e9)
        fitting = {name for match in matches for name in match.could_be_from_charset}
        encoding = encoding or min(fitting, key=ENCODINGS.index, default="utf_8")
        try:
            with self.open() as raw, io.TextIOWrapper(raw, encoding) as text:
                if text.read(1) != "\ufeff":
                    text.seek(0)
                yield text
        except UnicodeError as error:
            raise DataError(
                f"{self.name} is not text in {encoding}; name its encoding, as in --encoding cp1252"
            ) from error


@dataclass(frozen=True)
class Declared:
    """A column's type, where the format states one. `TEXT` only rules out numbers."""

    kind: Kind
    categories: tuple[str, ...] = ()


@dataclass
class Part:
    """`query` gives one row for each of the file's, as the VARCHAR columns `v0`, `v1`..."""

    file: InputFile
    names: list[str]
    query: str
    place: Callable[[int], str] = lambda row: f"row {row + 1}"
    declared: dict[str, Declared] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    carefully: Callable[[], str] | None = None
    """A slower query, for when `query` meets a row that is out of shape."""


def tidy_names(cells: list[str], notes: list[str]) -> list[str]:
    """Trimmed and distinct names, with `c3` for a third column that has none."""
    names: dict[str, None] = {}
    for position, cell in enumerate(cells, 1):
        name = " ".join(unicodedata.normalize("NFC", cell).split()) or f"c{position}"
        if name in names:
            notes.append(f"two columns are named {name!r}; the later one is {name}_{position}")
        while name in names:
            name = f"{name}_{position}"
        names[name] = None
    return list(names)
