"""WFDB records, as PhysioNet publishes them: a header, files of samples, and annotations."""

import copy
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np
import wfdb

from wearwire.tables.formats.part import tidy_names
from wearwire.tables.recordings.record import (
    Annotations,
    Floats,
    Record,
    RegularClock,
    Request,
    Signal,
    exact,
)
from wearwire.tables.recordings.wfdb_header import checked_lines, names_and_units
from wearwire.wire.errors import DataError

# The classes of ANSI/AAMI EC57, and the annotation codes in each.
AAMI = {"N": "NLRej", "S": "AaJS", "V": "VE", "F": "F", "Q": "/fQ"}
BEAT_CLASSES = {code: name for name, codes in AAMI.items() for code in codes}
# Beats that MIT-BIH does not have: other bundle branch and escape beats, R-on-T, unclassified.
BEAT_CLASSES |= {"B": "N", "n": "S", "r": "V", "?": "Q"}
# Files of annotations. They are read in turn until one has beats.
ANNOTATORS = ("atr", "qrsc", "ecg", "qrs")
BITS = {"8": 8, "80": 8, "16": 16, "61": 16, "160": 16, "212": 12, "24": 24, "32": 32}
SAMPLE_BYTES = {fmt: Fraction(bits, 8) for fmt, bits in BITS.items()}
SAMPLE_BYTES |= dict.fromkeys(("310", "311"), Fraction(4, 3))
FLAC = ("508", "516", "524")
DIFFERENCES = "8"
# The formats whose counts fit 16 bits.
SHORT = {"16", "80", "160", "212", "310", "311", "508", "516"}
# So many times what was asked for, and at most so many samples.
READ_AHEAD, MOST_AHEAD = 15, 1 << 20
GAP = "~"
# The storage format of a signal that has no samples.
NULL = "0"


def read_wfdb(headers: Sequence[Path], label: str | None) -> list[Record]:
    """A record for each header, except those that are segments of another.

    Where `label` is the suffix of a record's annotation file, its texts or codes are that label.
    """
    parsed = {path: _header(path) for path in headers}
    segments = {
        (path.parent, name.lower())
        for path, header in parsed.items()
        for name in getattr(header, "seg_name", None) or ()
    }
    whole = [path for path in parsed if (path.parent, path.stem.lower()) not in segments]
    return [_record(path, parsed[path], label) for path in whole]


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError as error:
        raise DataError(f"{error.filename or path} is missing, and its record needs it") from error
    except (MemoryError, DataError):
        raise
    except Exception as error:  # wfdb raises many kinds, the plain Exception among them.
        raise DataError(f"{path} is damaged, cut short or not WFDB: {error}") from error


def _base(header: Path) -> str:
    """What wfdb calls a record. An absolute path is never taken for a URL."""
    return str(header.absolute().with_suffix(""))


def _header(path: Path) -> Any:
    with _reading(path):
        checked_lines(path)
        header = wfdb.rdheader(_base(path))
    if not 1e-6 < header.fs < 1e9:
        raise DataError(f"{path} gives a sampling rate of {header.fs}")
    return header


def _record(path: Path, header: Any, label: str | None) -> Record:
    record = Record(str(path), path.stem, [])
    if isinstance(header, wfdb.MultiRecord):
        record.signals = _segments(path, header)
    else:
        record.signals = _signals(path, header, Fraction(0))
    if header.base_date is not None and header.base_time is not None:
        start = datetime.combine(header.base_date, header.base_time, UTC)
        record.start = round(start.timestamp() * 10**6)
    for annotator in ANNOTATORS:
        file = path.with_suffix(f".{annotator}")
        if file.is_file() and file.name not in (getattr(header, "file_name", None) or ()):
            found = _beats_and_rhythms(*_annotations(file, header.fs))
            record.annotations = found | record.annotations
        if "beat" in record.annotations:
            break
    if label and label.isalnum() and (file := path.with_suffix(f".{label}")).is_file():
        seconds, codes, notes = _annotations(file, header.fs)
        texts = [note or code for note, code in zip(notes, codes, strict=True)]
        record.annotations[label] = Annotations.points(seconds, texts)
    return record


def _segments(path: Path, header: Any) -> list[Signal]:
    signals, frames = [], 0
    if header.sig_len not in (None, sum(header.seg_len)):
        raise DataError(
            f"{path} claims {header.sig_len:,} frames, and its segments have "
            f"{sum(header.seg_len):,}"
        )
    for name, length in zip(header.seg_name, header.seg_len, strict=True):
        if name != GAP and length:
            own = path.with_name(f"{name}.hea")
            segment = _header(own)
            if isinstance(segment, wfdb.MultiRecord) or segment.sig_len != length:
                raise DataError(f"{own} is not the segment of {length:,} frames that {path} lists")
            if segment.fs != header.fs:
                raise DataError(f"{own} has another sampling rate than {path}")
            signals += _signals(own, segment, frames / exact(header.fs))
        frames += length
    return signals


def _signals(path: Path, header: Any, origin: Fraction) -> list[Signal]:
    described = len(header.file_name or ())
    if described != header.n_sig:
        raise DataError(f"{path} claims {header.n_sig} signals, and describes {described}")
    if not described:
        return []
    frames, rate = _frames(path, header), exact(header.fs)
    fetch = _Samples(path, header, frames)
    names, units = names_and_units(path, [name or "" for name in header.sig_name], header.units)
    return [
        Signal(name, unit, RegularClock(rate * each, frames * each, origin), fetch, n)
        for n, (name, unit, each) in enumerate(
            zip(tidy_names(names, []), units, header.samps_per_frame, strict=True)
        )
        if header.fmt[n] != NULL
    ]


def _frames(path: Path, header: Any) -> int:
    """The record's length, once the size of each file of samples bears it out."""
    signals = defaultdict(list)
    for n, name in enumerate(header.file_name):
        if header.fmt[n] != NULL:
            signals[name].append(n)
    held = []
    for name, numbers in signals.items():
        file, fmt = path.with_name(name), header.fmt[numbers[0]]
        each = [header.samps_per_frame[n] for n in numbers]
        if fmt not in (*SAMPLE_BYTES, *FLAC):
            raise DataError(f"{path}: the WFDB storage format {fmt} is not supported")
        if min(each) < 1:
            raise DataError(f"{path} gives a signal no samples in a frame")
        with _reading(file):
            size = max(file.stat().st_size - (header.byte_offset[numbers[0]] or 0), 0)
            if fmt in FLAC:
                import soundfile

                held.append(soundfile.info(file).frames // each[0])
            else:
                held.append(math.floor(size / (SAMPLE_BYTES[fmt] * sum(each))))
        if held[-1] < (header.sig_len or 0):
            raise DataError(
                f"{file} is cut short: it holds {held[-1]:,} samples of each signal, and "
                f"{path.name} claims {header.sig_len:,}"
            )
    return int(header.sig_len or min(held, default=0))


class _Samples:
    """Reads ahead, as counts, since wfdb parses the header again for every read."""

    def __init__(self, path: Path, header: Any, frames: int) -> None:
        self._path, self._frames, self._per_frame = path, frames, header.samps_per_frame
        # wfdb can start anywhere, unless the record holds differences or has no stated length.
        self._whole = DIFFERENCES in header.fmt or not header.sig_len
        self._bits = 16 if set(header.fmt) <= SHORT else 32
        # wfdb fails to give the counts of its one big-endian format.
        self._physical = "61" in header.fmt
        self._ahead: tuple[list[int], range, Any] = ([], range(0), None)

    def __call__(self, requests: Sequence[Request]) -> list[Floats]:
        channels = [request.key for request in requests]
        pairs = [(request, self._per_frame[request.key]) for request in requests]
        first = min(request.first // n for request, n in pairs)
        stop = max(-(-request.stop // n) for request, n in pairs)
        held, frames, record = self._ahead
        if held != channels or first < frames.start or stop > frames.stop:
            frames, record = self._read(channels, first, stop)
        self._ahead = (channels, frames, record) if stop < frames.stop else ([], range(0), None)
        signals = record.e_p_signal if self._physical else record.e_d_signal
        part = copy.copy(record)
        part.e_d_signal = [
            values[request.first - frames.start * n : request.stop - frames.start * n]
            for values, (request, n) in zip(signals, pairs, strict=True)
        ]
        return list(part.e_d_signal if self._physical else part.dac(expanded=True))

    def _read(self, channels: list[int], first: int, stop: int) -> tuple[range, Any]:
        more = min(READ_AHEAD * (stop - first), MOST_AHEAD // sum(self._per_frame))
        frames = (
            range(self._frames) if self._whole else range(first, min(stop + more, self._frames))
        )
        with _reading(self._path):
            return frames, wfdb.rdrecord(
                _base(self._path),
                frames.start,
                None if self._whole else frames.stop,
                channels,
                physical=self._physical,
                smooth_frames=False,
                return_res=64 if self._physical else self._bits,
            )


def _annotations(file: Path, rate: float) -> tuple[Floats, list[str], list[str]]:
    """Each annotation's seconds, its code, and its note without the padding."""
    with _reading(file):
        # wfdb would read what there is, and the rest of the record would pass for uneventful.
        if file.read_bytes()[-2:] != bytes(2):
            raise EOFError("it lacks the mark that ends a file of annotations")
        read = wfdb.rdann(_base(file), file.suffix[1:])
    notes = [note and note.partition("\0")[0].strip() for note in read.aux_note]
    return read.sample / (read.fs or rate), list(map(str, read.symbol)), notes


def _beats_and_rhythms(
    seconds: Floats, codes: list[str], notes: list[str]
) -> dict[str, Annotations]:
    found = {}
    classes = np.array([BEAT_CLASSES.get(code, "") for code in codes], object)
    if (beats := classes != "").any():
        found["beat"] = Annotations.points(seconds[beats], classes[beats], tuple(AAMI))
    if changes := [n for n, note in enumerate(notes) if note.startswith("(")]:
        rhythms, onsets = np.array([notes[n][1:] for n in changes], object), seconds[changes]
        found["rhythm"] = Annotations(onsets, np.append(onsets[1:], np.inf), rhythms)
    return found
