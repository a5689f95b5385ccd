"""Which of a source's files are recordings, and of which format."""

from collections.abc import Sequence
from pathlib import Path

from wearwire.tables.formats.part import InputFile
from wearwire.tables.recordings.e4 import read_e4
from wearwire.tables.recordings.record import Record


def named_record(source: str | Path) -> str | Path:
    """The header, if the source names a WFDB record without a suffix or by one of its files."""
    path = Path(source).expanduser()
    if path.is_dir() or not path.name:
        return source
    headers = [path.with_name(f"{path.name}.hea")]
    if path.suffix in (".dat", ".mat", ".atr"):
        headers.append(path.with_suffix(".hea"))
    return next((header for header in headers if header.is_file()), source)


def find_records(files: Sequence[InputFile]) -> list[Record]:
    """The recordings among these files. There are none if they are tables."""
    if headers := [Path(file.name) for file in files if file.suffix == ".hea"]:
        from wearwire.tables.recordings.physionet import read_wfdb

        return read_wfdb(headers)
    return read_e4(files)
