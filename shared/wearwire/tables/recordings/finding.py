"""Which of a source's files are recordings, and of which format."""

import re
import shutil
import tempfile
import weakref
from collections.abc import Collection, Sequence
from pathlib import Path

from wearwire.tables.formats.part import InputFile
from wearwire.tables.recordings.apple_health import is_apple_health, read_apple_health
from wearwire.tables.recordings.e4 import read_e4
from wearwire.tables.recordings.hypnograms import attach
from wearwire.tables.recordings.record import Record
from wearwire.wire.errors import DataError

EDF = (".edf", ".bdf", ".rec")
WFDB_PARTS = (".dat", ".mat", ".atr")
UNSUPPORTED = {
    **dict.fromkeys((".vhdr", ".vmrk", ".eeg"), "BrainVision"),
    **dict.fromkeys((".set", ".fdt"), "EEGLAB"),
    **dict.fromkeys((".h5", ".hdf5", ".nwb"), "HDF5"),
    **dict.fromkeys((".npy", ".npz"), "NumPy"),
    **dict.fromkeys((".pkl", ".pickle"), "Python's pickle"),
    **dict.fromkeys((".gt3x", ".agd"), "ActiGraph"),
    **dict.fromkeys((".fit", ".tcx"), "Garmin"),
    **dict.fromkeys((".wav", ".flac"), "audio"),
    ".gdf": "GDF",
    ".fif": "FIF",
    ".xdf": "XDF",
    ".cnt": "Neuroscan",
    ".dcm": "DICOM",
    ".scp": "SCP-ECG",
    ".acq": "AcqKnowledge",
    ".cwa": "Axivity",
    ".vital": "VitalDB",
    ".avro": "Avro",
    ".mat": "MATLAB",
    ".xml": "XML other than Apple Health's",
}
SUPPORTED = "recordings are read as WFDB, EDF, BDF, Empatica E4 and Apple Health"


def named_record(source: str | Path) -> str | Path:
    """The header, if the source names a WFDB record without a suffix or by one of its files."""
    path = Path(source).expanduser()
    if path.is_dir() or not path.name:
        return source
    headers = [path.with_name(f"{path.name}.hea")] if not path.is_file() else []
    if path.suffix in WFDB_PARTS:
        headers.append(path.with_suffix(".hea"))
    return next((header for header in headers if header.is_file()), source)


def find_records(files: Sequence[InputFile], label: str | None = None) -> list[Record]:
    """The recordings among these files. There are none if they are tables.

    `label` may be the suffix of WFDB annotation files.
    """
    records = read_e4(files)
    records += [read_apple_health(file) for file in files if is_apple_health(file)]
    if any(file.suffix in (".hea", *EDF) for file in files):
        unpacked = _Unpacked()
        try:
            found = _binary_records([unpacked.path(file) for file in _needed(files)], label)
        except DataError as error:
            raise DataError(unpacked.original(str(error))) from error
        for record in found:
            record.path, record.files = unpacked.original(record.path), unpacked
        records += found
    return records


def unread(
    files: Sequence[InputFile],
    records: Sequence[Record],
    suffixes: Collection[str],
    labels: str | None,
) -> Sequence[str]:
    """The tables that lie beside recordings, other than a session's own files and the labels."""
    sessions = {Path(record.path) for record in records}
    tables = [Path(file.name) for file in files if file.suffix in suffixes]
    side = labels and Path(labels).resolve()
    return [str(path) for path in tables if path.parent not in sessions and path.resolve() != side]


def refuse_unsupported(file: InputFile) -> None:
    """Name the format of a file that is neither a table nor a recording that can be read."""
    if file.suffix in UNSUPPORTED:
        raise DataError(
            f"{file.name}: its format ({UNSUPPORTED[file.suffix]}) is not supported; {SUPPORTED}"
        )
    if file.suffix in WFDB_PARTS:
        with file.reading(), file.open() as raw:
            start = raw.read(4096)
        if re.search(rb"[\x01-\x08\x0e-\x19]", start):
            raise DataError(
                f"{file.name} is not text; if it is part of a WFDB record, it needs its header, "
                f"{file.stem}.hea, beside it"
            )


def _needed(files: Sequence[InputFile]) -> Sequence[InputFile]:
    """A WFDB header may name any file."""
    wfdb = any(file.suffix == ".hea" for file in files)
    return files if wfdb else [file for file in files if file.suffix in EDF]


def _binary_records(paths: list[Path], label: str | None) -> list[Record]:
    records = []
    if edfs := [path for path in paths if path.suffix.lower() in EDF]:
        from wearwire.tables.recordings.edf import read_edf

        records = [read_edf(path) for path in edfs]
    # PhysioNet puts a header beside some EDF files, for its own tools.
    described = {name for path in edfs for name in (path, path.with_suffix(""))}
    if headers := [p for p in paths if p.suffix == ".hea" and p.with_suffix("") not in described]:
        from wearwire.tables.recordings.physionet import read_wfdb

        records += read_wfdb(headers, label)
    recorded = [record for record in records if record.signals]
    for notes in (record for record in records if not record.signals):
        if not recorded:
            notes.give_rows_to_annotations()
        elif "annotation" not in notes.annotations or not attach(notes, recorded):
            recorded[0].warnings.append(
                f"left out {notes.path}, which has no signal and fits no recording"
            )
    return recorded or records


class _Unpacked:
    """Copies of compressed files, for libraries that need a path. They go when this does."""

    def __init__(self) -> None:
        self._folder: str | None = None

    def path(self, file: InputFile) -> Path:
        path = Path(file.name)
        packed = path.suffix.lower() != file.suffix
        if path.is_file() and not packed:
            return path
        if self._folder is None:
            self._folder = tempfile.mkdtemp(prefix="wearwire-")
            weakref.finalize(self, shutil.rmtree, self._folder, ignore_errors=True)
        # A resolved path has no `..`, so a member of an archive cannot leave the folder.
        copy = Path(self._folder, *(path.with_suffix("") if packed else path).resolve().parts[1:])
        copy.parent.mkdir(parents=True, exist_ok=True)
        with file.reading(), file.open() as raw, copy.open("wb") as out:
            shutil.copyfileobj(raw, out)
        return copy

    def original(self, text: str) -> str:
        return text.replace(self._folder, "") if self._folder else text
