"""From a path, a folder, a pattern or an archive to the files that hold the table."""

import bz2
import glob
import gzip
import lzma
import mimetypes
import os
import re
import shutil
import tarfile
import tempfile
import weakref
import zipfile
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from os.path import commonpath
from pathlib import Path, PurePath
from typing import IO, Any

from wearwire.tables.formats.part import InputFile
from wearwire.wire.errors import DataError

PACKERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
TARS = (".tar", ".tgz", *(f".tar{suffix}" for suffix in PACKERS))
# Opening a zip reads its whole list of members, so one with more than this many is kept open.
FEW_MEMBERS = 50
HIDDEN = (".", "~$", "__MACOSX")
# Beside tables, files of another kind describe them, unless they are this many times as many.
OUTNUMBERING = 4
DESCRIPTIONS = re.compile(r"image/|audio/|video/|.*/(pdf|html|markdown|x-python|msword)")


@dataclass(frozen=True)
class Files:
    """DATA's files in natural order. Those of a folder or a pattern each have a subject's name."""

    name: str
    files: list[InputFile]
    subjects: Sequence[str] = ()
    left_out: Sequence[str] = ()


def list_files(data: str | Path) -> list[InputFile]:
    """Every file that a path, a folder or a pattern stands for, those in archives included."""
    path = Path(data).expanduser()
    if path.is_file():
        # A tar that lies among other files is usually the one that they were unpacked from.
        return _Tar(path).files() if path.name.lower().endswith(TARS) else _unpack(path)
    if path.is_dir():
        paths = list(_walk(path))
    else:
        paths = [Path(p) for p in glob.glob(str(path), recursive=True)]  # noqa: PTH207 - absolute
        if not paths:
            raise DataError(f"{data}: no such file, folder or data set")
    return [file for p in paths if p.is_file() for file in _unpack(p)]


def find_tables(data: str | Path, files: list[InputFile], suffixes: Collection[str]) -> Files:
    """Those of the files that hold the table. `suffixes` are those of the known formats."""
    if not Path(data).expanduser().is_file():
        return _tables(files, suffixes, data)
    found = Files(str(data), files) if len(files) == 1 else _tables(files, suffixes, data)
    return found if len(found.files) > 1 else replace(found, subjects=())


def _walk(folder: Path) -> Iterator[Path]:
    for entry in list(os.scandir(folder)):
        if entry.name.startswith(HIDDEN):
            continue
        if entry.is_dir(follow_symlinks=False):
            yield from _walk(folder / entry.name)
        else:
            yield folder / entry.name


def _unpack(path: Path) -> list[InputFile]:
    if path.suffix.lower() != ".zip":
        return [_input_file(path, partial(path.open, "rb"))]
    with InputFile(str(path)).reading(), zipfile.ZipFile(path) as archive:
        members = [
            m for m in archive.infolist() if not (m.is_dir() or _hidden(PurePath(m.filename)))
        ]
    if any(member.flag_bits & 1 for member in members):
        raise DataError(f"{path} is encrypted; unpack it first")
    opener: Callable[..., Any] = partial(_open_member, path)
    if len(members) > FEW_MEMBERS:
        opener = zipfile.ZipFile(path).open
    return [_input_file(PurePath(f"{path}/{m.filename}"), partial(opener, m)) for m in members]


@contextmanager
def _open_member(path: Path, member: zipfile.ZipInfo) -> Iterator[IO[bytes]]:
    with zipfile.ZipFile(path) as archive, archive.open(member) as raw:
        yield raw


class _Tar:
    """A tar can only be read in order, so its members are copied. The copies go when this does."""

    def __init__(self, path: Path) -> None:
        self._path, self._folder = path, Path(tempfile.mkdtemp(prefix="wearwire-"))
        weakref.finalize(self, shutil.rmtree, self._folder, ignore_errors=True)

    def files(self) -> list[InputFile]:
        files = []
        with InputFile(str(self._path)).reading(), tarfile.open(self._path) as archive:
            for number, member in enumerate(archive):
                wanted = member.isfile() and not _hidden(PurePath(member.name))
                if wanted and (content := archive.extractfile(member)):
                    with self._open(number, "wb") as copy:
                        shutil.copyfileobj(content, copy)
                    name = PurePath(f"{self._path}/{member.name}")
                    files.append(_input_file(name, partial(self._open, number, "rb")))
        return files

    def _open(self, number: int, mode: str) -> IO[bytes]:
        return (self._folder / str(number)).open(mode)


def _input_file(path: PurePath, opener: Callable[[], Any]) -> InputFile:
    name = str(path)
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
    return any(part.startswith(HIDDEN) for part in path.parts)


def _tables(files: list[InputFile], known: Collection[str], within: str | Path) -> Files:
    """Of several files, those of the prevailing kind, and any other with the same first line."""
    files = sorted(files, key=lambda file: natural(file.name))
    files = [file for file in files if not file.stem.lower().startswith(("readme", "licen"))]
    kinds: dict[str | None, list[InputFile]] = defaultdict(list)
    for file in files:
        # A .json file often only describes a table.
        kinds[None if file.suffix in known and file.suffix != ".json" else file.suffix].append(file)
    weights = {
        kind: len(members) * (OUTNUMBERING if kind is None else 1)
        for kind, members in kinds.items()
        if not DESCRIPTIONS.match(mimetypes.guess_type(f"a{kind}")[0] or "")
    }
    if not weights:
        raise DataError(f"{within} holds no table ({', '.join(known)})")
    chosen = kinds.pop(max(weights, key=lambda kind: (weights[kind], kind is None, kind == ".txt")))
    header = _first_line(chosen[0])
    others = [file for members in kinds.values() for file in members]
    left_out = {file.name: None for file in others if _first_line(file) != header}
    tables = [file for file in files if file.name not in left_out]
    subjects = subject_names([file.stem for file in tables], [file.name for file in tables])
    return Files(str(within), tables, subjects, list(left_out))


def _first_line(file: InputFile) -> bytes:
    with file.reading(), file.open() as raw:
        return raw.readline(1 << 16).strip()


def subject_names(stems: list[str], paths: list[str]) -> list[str]:
    """A name for each file's subject: the file's, with its folders where that is not enough."""
    if len(set(stems)) == len(stems):
        return stems
    root = commonpath(paths)
    folders = [PurePath(path).relative_to(root).parts[:-1] for path in paths]
    alike = len(set(stems)) == 1 and all(folders)
    return ["-".join(f if alike else (*f, stem)) for f, stem in zip(folders, stems, strict=True)]


def natural(text: str) -> str:
    """A sort key that puts bed-2 before bed-10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), text) + "\0" + text
