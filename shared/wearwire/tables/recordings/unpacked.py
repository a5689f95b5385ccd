"""Temporary copies of recordings, for libraries that need a plain file under a certain name."""

import shutil
import tempfile
import weakref
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from wearwire.tables.formats.part import InputFile
from wearwire.tables.recordings.wfdb_header import respelled


class Unpacked:
    """Each copy has its original's whole path, below one folder. They go when this does."""

    def path(self, file: InputFile) -> Path:
        """The file itself, or a copy if it is compressed or in an archive."""
        path = Path(file.name)
        packed = path.suffix.lower() != file.suffix
        if path.is_file() and not packed:
            return path
        copy = self._place(path.with_suffix("") if packed else path)
        with file.reading(), file.open() as raw, copy.open("wb") as out:
            shutil.copyfileobj(raw, out)
        return copy

    def headers(self, paths: list[Path]) -> list[Path]:
        """WFDB headers as wfdb reads them: `respelled`, and with suffixes in lower case.

        If any needs a copy, they all get one, among links to the files that they name.
        """
        texts = {path: path.read_bytes() for path in paths}
        mended = {path: respelled(text) for path, text in texts.items()}
        if mended == texts and all(path.suffix == ".hea" for path in paths):
            return paths
        copies = [self._place(path).with_suffix(".hea") for path in paths]
        for copy, text in zip(copies, mended.values(), strict=True):
            copy.write_bytes(text)
        for file in [file for folder in {p.parent for p in paths} for file in folder.iterdir()]:
            for name in {file.name, file.name.lower(), file.stem + file.suffix.lower()}:
                with suppress(FileExistsError):
                    self._place(file).with_name(name).symlink_to(file.absolute())
        return copies

    def original(self, text: str) -> str:
        """The text, with each copy's path turned into its original's."""
        return text.replace(self._folder, "") if "_folder" in vars(self) else text

    @cached_property
    def _folder(self) -> str:
        folder = tempfile.mkdtemp(prefix="wearwire-")
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        return folder

    def _place(self, path: Path) -> Path:
        # A resolved path has no `..`, so a member of an archive cannot leave the folder.
        folder = Path(self._folder, *path.parent.resolve().parts[1:])
        folder.mkdir(parents=True, exist_ok=True)
        return folder / path.name
