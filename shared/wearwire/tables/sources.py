"""From a path, a folder, a pattern or an archive to the files that hold the table."""

import bz2
import glob
import gzip
import lzma
import re
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path, PurePath
from typing import IO, Any

from wearwire.tables.formats.part import Source
from wearwire.wire.errors import DataError

PACKERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
TABLES = (".csv", ".tsv", ".arff", ".parquet", ".jsonl", ".ndjson", *WORKBOOKS)
# Beside real tables, these are more likely a description of them.
PERHAPS_TABLES = (".txt", ".data", ".dat", ".tab", ".json")


def find_sources(data: str | Path) -> tuple[list[Source], bool]:
    """The files in natural order, and whether DATA stands for one file a subject."""
    path = Path(data).expanduser()
    if path.is_file():
        sources = _unpack(path)
        return sources, len(sources) > 1
    if path.is_dir():
        paths = [p for p in path.rglob("*") if not _hidden(p.relative_to(path))]
    else:
        paths = [Path(p) for p in glob.glob(str(path), recursive=True)]  # noqa: PTH207 - absolute
        if not paths:
            raise DataError(f"{data}: no such file, folder or data set")
    sources = [source for p in paths if p.is_file() for source in _unpack(p)]
    return _tables(sources, data), True


def _unpack(path: Path) -> list[Source]:
    if path.suffix.lower() != ".zip":
        return [_source(str(path), partial(path.open, "rb"))]
    with zipfile.ZipFile(path) as archive:
        members = [
            m for m in archive.infolist() if not (m.is_dir() or _hidden(PurePath(m.filename)))
        ]
    if any(member.flag_bits & 1 for member in members):
        raise DataError(f"{path} is encrypted; unpack it first")
    sources = [_source(f"{path}/{m.filename}", partial(_open_member, path, m)) for m in members]
    return sources if len(sources) == 1 else _tables(sources, path)


@contextmanager
def _open_member(path: Path, member: zipfile.ZipInfo) -> Iterator[IO[bytes]]:
    with zipfile.ZipFile(path) as archive, archive.open(member) as raw:
        yield raw


def _source(name: str, opener: Callable[[], Any]) -> Source:
    path = PurePath(name)
    unpack = PACKERS.get(path.suffix.lower())
    if unpack is None:
        return Source(name, path.stem, path.suffix.lower(), opener)

    @contextmanager
    def unpacked() -> Iterator[IO[bytes]]:
        with opener() as raw, unpack(raw) as inner:
            yield inner

    path = path.with_suffix("")
    return Source(name, path.stem, path.suffix.lower(), unpacked)


def _hidden(path: PurePath) -> bool:
    return any(part.startswith((".", "~$", "__MACOSX")) for part in path.parts)


def _tables(sources: list[Source], within: str | Path) -> list[Source]:
    sources = [s for s in sources if not s.stem.lower().startswith(("readme", "licen"))]
    for suffixes in (TABLES, PERHAPS_TABLES):
        if tables := [source for source in sources if source.suffix in suffixes]:
            return sorted(tables, key=lambda source: natural(source.name))
    raise DataError(f"{within} holds no table ({', '.join(TABLES)})")


def natural(text: str) -> str:
    """A sort key that puts bed-2 before bed-10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), text) + "\0" + text
