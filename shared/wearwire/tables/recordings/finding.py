"""Which of a source's files are recordings, and of which format."""

import re
from collections.abc import Collection, Sequence
from pathlib import Path

from wearwire.tables.formats.part import InputFile
from wearwire.tables.recordings.apple_health import is_apple_health, read_apple_health
from wearwire.tables.recordings.e4 import read_e4
from wearwire.tables.recordings.hypnograms import attach
from wearwire.tables.recordings.record import Record
from wearwire.tables.recordings.unpacked import Unpacked
from wearwire.wire.errors import DataError

EDF = (".edf", ".bdf", ".rec")
# The version, two fields of identification, and then the start's date and time.
EDF_START = re.compile(rb"(0 {7}|\xffBIOSEMI)[^\n]{160}(\d\d\.\d\d\.\w\w){2}")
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
    bases = [] if path.is_file() else [path]
    if path.suffix.lower() in WFDB_PARTS:
        bases.append(path.with_suffix(""))
    headers = (base.with_name(base.name + suffix) for base in bases for suffix in (".hea", ".HEA"))
    return next((header for header in headers if header.is_file()), source)


def find_records(files: Sequence[InputFile], label: str | None = None) -> list[Record]:
    """The recordings among these files. There are none if they are tables.

    `label` may be the suffix of WFDB annotation files.
    """
    records = read_e4(files)
    records += [read_apple_health(file) for file in files if is_apple_health(file)]
    if any(file.suffix in (".hea", *EDF) for file in files):
        unpacked = Unpacked()
        try:
            found = _binary_records(_needed(files), unpacked, label)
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
    if file.suffix == ".zip":
        raise DataError(f"{file.name} is a zip within a zip; unpack the outer one")
    with file.reading(), file.open() as raw:
        start = raw.read(4096)
    if EDF_START.match(start):
        raise DataError(f"{file.name} is EDF or BDF; give it a name that ends in .edf or .bdf")
    if file.suffix in WFDB_PARTS and re.search(rb"[\x01-\x08\x0e-\x19]", start):
        raise DataError(
            f"{file.name} is not text; if it is part of a WFDB record, it needs its header, "
            f"{file.stem}.hea, beside it"
        )


def _needed(files: Sequence[InputFile]) -> Sequence[InputFile]:
    """A WFDB header may name any file."""
    wfdb = any(file.suffix == ".hea" for file in files)
    return files if wfdb else [file for file in files if file.suffix in EDF]


def _binary_records(
    files: Sequence[InputFile], unpacked: Unpacked, label: str | None
) -> list[Record]:
    paths, records = list(map(unpacked.path, files)), []
    if edfs := [path for path in paths if path.suffix.lower() in EDF]:
        from wearwire.tables.recordings.edf import read_edf

        records = [read_edf(path) for path in edfs]
    # PhysioNet puts a header beside some EDF files, for its own tools.
    described = {name for path in edfs for name in (path, path.with_suffix(""))}
    headers = [path for path in paths if path.suffix.lower() == ".hea"]
    if headers := [path for path in headers if path.with_suffix("") not in described]:
        from wearwire.tables.recordings.physionet import read_wfdb

        records += read_wfdb(unpacked.headers(headers), label)
    recorded = [record for record in records if record.signals]
    for notes in (record for record in records if not record.signals):
        if not recorded:
            notes.give_rows_to_annotations()
        elif "annotation" not in notes.annotations or not attach(notes, recorded):
            recorded[0].warnings.append(
                f"left out {notes.path}, which has no signal and fits no recording"
            )
    return recorded or records
