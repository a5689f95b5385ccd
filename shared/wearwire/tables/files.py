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

from wearwire.tables.formats.part import InputFile
from wearwire.wire.errors import DataError

PACKERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
TABLES = (".csv", ".tsv", ".arff", ".parquet", ".jsonl", ".ndjson", *WORKBOOKS)
# Beside real tables, these are more likely a description of them.
PERHAPS_TABLES = (".txt", ".data", ".dat", ".tab", ".json")


def find_files(data: str | Path) -> tuple[list[InputFile], bool]:
    """The files in natural order, and whether DATA stands for one file a subject."""
    path = Path(data).expanduser()
    if path.is_file():
        files = _unpack(path)
        return files, len(files) > 1
    if path.is_dir():
        paths = [p for p in path.rglob("*") if not _hidden(p.relative_to(path))]
    else:
        paths = [Path(p) for p in glob.glob(str(path), recursive=True)]  # noqa: PTH207 - absolute
        if not paths:
            raise DataError(f"{data}: no such file, folder or data set")
    files = [file for p in paths if p.is_file() for file in _unpack(p)]
    return _tables(files, data), True


def _unpack(path: Path) -> list[InputFile]:
    if path.suffix.lower() != ".zip":
        return [_input_file(str(path), partial(path.open, "rb"))]
    with zipfile.ZipFile(path) as archive:
        members = [
            m for m in archive.infolist() if not (m.is_dir() or _hidden(PurePath(m.filename)))
        ]
    if any(member.flag_bits & 1 for member in members):
        raise DataError(f"{path} is encrypted; unpack it first")
    files = [_input_file(f"{path}/{m.filename}", partial(_open_member, path, m)) for m in members]
    return files if len(files) == 1 else _tables(files, path)


@contextmanager
def _open_member(path: Path, member: zipfile.ZipInfo) -> Iterator[IO[bytes]]:
    with zipfile.ZipFile(path) as archive, archive.open(member) as raw:
        yield raw


def _input_file(name: str, opener: Callable[[], Any]) -> InputFile:
    path = PurePath(name)
    unpack = PACKERS.get(path.suffix.lower())
    if unpack is None:
        return InputFile(name, path.stem, path.suffix.lower(), opener)

    @contextmanager
    def unpacked() -> Iterator[IO[bytes]]:
        with opener() as raw, unpack(raw) as inner:
            yield inner

    path = path.with_suffix("")
    return InputFile(name, path.stem, path.suffix.lower(), unpacked)


def _hidden(path: PurePath) -> bool:
    return any(part.startswith((".", "~$", "__MACOSX")) for part in path.parts)


def _tables(files: list[InputFile], within: str | Path) -> list[InputFile]:
    files = [s for s in files if not s.stem.lower().startswith(("readme", "licen"))]
    for suffixes in (TABLES, PERHAPS_TABLES):
        if tables := [file for file in files if file.suffix in suffixes]:
            return sorted(tables, key=lambda file: natural(file.name))
    raise DataError(f"{within} holds no table ({', '.join(TABLES)})")


def natural(text: str) -> str:
    """A sort key that puts bed-2 before bed-10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), text) + "\0" + text
