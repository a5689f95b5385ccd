"""What every format's reader takes and gives."""

import gzip
import io
import lzma
import unicodedata
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import IO

import chardet
import duckdb

from wearwire.tables.engine import cause
from wearwire.wire.errors import DataError
from wearwire.wire.schema import Kind

# Short files fit many code pages equally well, so any other has to be named by --encoding.
ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"]
DAMAGED = (zipfile.BadZipFile, gzip.BadGzipFile, lzma.LZMAError, zlib.error, EOFError)
BLOCK_BYTES = 1 << 20
SAMPLED_BLOCKS = 16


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
            blocks = (raw.read(BLOCK_BYTES) for _ in range(SAMPLED_BLOCKS))
            sample = next((block for block in blocks if not block.isascii()), b"")
        return chardet.detect(sample, max_bytes=BLOCK_BYTES, include_encodings=ENCODINGS)[
            "encoding"
        ]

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
    """`query` gives one row for each of the file's, as the VARCHAR columns `v0`, `v1`..."""

    file: InputFile
    names: list[str]
    query: str
    place: Callable[[int], str] = lambda row: f"row {row + 1}"
    declared: dict[str, Declared] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    delimiter: str | None = None
    guarded: bool = False
    """Whether text may carry the apostrophe that keeps a formula from running."""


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
