"""What every format's reader takes and gives."""

import gzip
import io
import lzma
import sys
import tarfile
import unicodedata
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from typing import IO

import chardet
import duckdb

from wearwire.tables.engine import cause
from wearwire.wire.errors import DataError
from wearwire.wire.schema import Kind

# Short files fit many code pages equally well, so any other has to be named by --encoding.
ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"]
DAMAGED = (
    zipfile.BadZipFile,
    tarfile.TarError,
    gzip.BadGzipFile,
    lzma.LZMAError,
    zlib.error,
    EOFError,
)
BLOCK_BYTES = 1 << 16
SAMPLED_BLOCKS = 256
# No `literal` holds a NUL.
JOINED = "\0joined"


@dataclass(frozen=True)
class InputFile:
    """A file, or a member of an archive. `stem` and `suffix` are those left after unpacking."""

    name: str
    stem: str = ""
    suffix: str = ""
    open: Callable[[], AbstractContextManager[IO[bytes]]] = io.BytesIO

    @cached_property
    def encoding(self) -> str | None:
        with self.open() as raw:
            # ASCII says nothing about the encoding.
            blocks = islice(iter(lambda: raw.read(BLOCK_BYTES), b""), SAMPLED_BLOCKS)
            sample = next((b + raw.read(BLOCK_BYTES) for b in blocks if not b.isascii()), b"")
        return chardet.detect(sample, include_encodings=ENCODINGS)["encoding"]

    @contextmanager
    def text(self, encoding: str | None) -> Iterator[IO[str]]:
        with self.open() as raw, io.TextIOWrapper(raw, encoding or self.encoding) as text:
            if text.read(1) != "\ufeff":
                text.seek(0)
            yield text

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Reports a library's error as a fault of this file."""
        try:
            yield
        except DAMAGED as error:
            raise DataError(f"{self.name} is damaged or cut short: {error}") from error
        except UnicodeError as error:
            raise DataError(
                f"{self.name} is not text in a known encoding; name one, as in --encoding cp1250"
            ) from error
        except duckdb.Error as error:
            raise DataError(f"{self.name} cannot be read: {cause(error)}") from error


@dataclass(frozen=True)
class Declared:
    """A column's type, where the format states one. `TEXT` only rules out numbers."""

    kind: Kind
    categories: tuple[str, ...] = ()


@dataclass
class Part:
    """One file's cells, before they have types.

    `query` is DuckDB SQL that gives one row for each of the file's, as the VARCHAR columns `v0`,
    `v1`... `sheet.from_rows` makes it from rows in Python. `names` come from `tidy_names`, and
    `place` says where in the file a row is, for messages.
    """

    file: InputFile
    names: list[str]
    query: str
    place: Callable[[int], str] = lambda row: f"row {row + 1}"
    declared: dict[str, Declared] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    lines: bytes = b""
    """A small file's rows, a line each. Thousands of such files are scanned as one, so `query`
    then has `JOINED` for the path of their lines, each after the number of its `part`."""
    units: dict[str, str] = field(default_factory=dict)
    time: str | None = None
    """The column that the format itself makes the time."""
    delimiter: str | None = None
    guarded: bool = False
    """Whether text may carry the apostrophe that keeps a formula from running."""


def merged_order(lists: Iterable[Sequence[str]]) -> list[str]:
    """Every name once. One that the earlier lists lack goes before the next name that they have."""
    merged: list[str] = []
    for names in dict.fromkeys(map(tuple, lists)):
        place = len(merged)
        for name in reversed(names):
            if name in merged:
                place = merged.index(name)
            else:
                merged.insert(place, name)
    return merged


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
    return list(map(sys.intern, names))
