"""EDF, EDF+ and BDF: a header, then data records that each hold a span of every signal."""

import math
import re
import warnings
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from fractions import Fraction
from functools import cache
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any, NamedTuple

import edfio
import numpy as np
from numpy.typing import NDArray

from wearwire.tables.formats.part import tidy_names
from wearwire.tables.recordings.record import (
    Annotations,
    Floats,
    Record,
    RegularClock,
    Request,
    Signal,
    exact,
    header_text,
)
from wearwire.wire.errors import DataError

# The header has this many bytes for the file, and as many for each signal.
HEADER_BYTES = 256
VERSION, RESERVED, RECORDS, SIGNALS = slice(8), slice(192, 236), slice(236, 244), slice(252, 256)
LABEL_BYTES, BEFORE_SAMPLES, SAMPLES_BYTES = 16, 216, 8
RECORDING, LENGTH, DURATION = slice(88, 168), slice(184, 192), slice(244, 252)
# Where they begin and end, in bytes for each signal.
PHYSICAL_LIMITS = (104, 120)
# Fields are to be padded with spaces, and some writers pad with NUL.
SPACED = bytes.maketrans(b"\0", b" ")
UNKNOWN_LENGTH = -1
# A list of annotations: an onset, perhaps a duration, and texts. A record's first gives its time.
TAL = re.compile(rb"([+-][\d.]+)(?:\x15([\d.]*))?\x14([^\0]*)")
BYTES_AT_ONCE = 1 << 23
# MNE's name for a stretch that was not recorded. A signal's label may follow it.
PADDING = "BAD_ACQ_SKIP"
# `export` gives this as the equipment, and then the label's name if it is one of WFDB's two.
EQUIPMENT, NAMED_LABELS = "wearwire", ("beat", "rhythm")


class _Note(NamedTuple):
    onset: float
    duration: float
    text: str


def read_edf(path: Path) -> Record:
    """The patient's and the recording's identification are never copied out of the header."""
    with _reading(path):
        file = _File(path)
        record = Record(str(path), path.stem, [])
        edf = file.parse(0, 1)
        if not edf.signals and not file.annotation_bytes:
            raise ValueError("it has no signals")
        onsets, notes = file.annotations()
        with suppress(edfio.AnonymizedDateError, ValueError):
            start = datetime.combine(edf.startdate, edf.starttime, UTC)
            record.start = round(start.timestamp() * 10**6)
        padding = [note for note in notes if note.text.partition(" ")[0] == PADDING]
        named = defaultdict(list)
        for note in notes:
            if note.text.partition(" ")[0] != PADDING:
                name, text = file.column_of(note.text)
                named[name].append(note._replace(text=text))
        record.annotations = {name: _annotations(own) for name, own in named.items()}
        if edf.signals:
            _add_signals(record, file, edf, onsets, padding)
    return record


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except DataError:
        raise
    except (ValueError, ArithmeticError, LookupError) as error:
        raise DataError(f"{path} is damaged, or is not EDF or BDF: {error}") from error


class _File:
    """Hands edfio a range of data records as a file of its own, so memory holds no more."""

    def __init__(self, path: Path) -> None:
        self.path, size = path, path.stat().st_size
        with path.open("rb") as raw:
            self.header = raw.read(HEADER_BYTES).translate(SPACED)
            self.is_bdf = self.header.startswith(b"\xff")
            if not self.is_bdf and self.header[VERSION].strip() != b"0":
                raise ValueError("it does not begin as they do")
            count = int(self.header[SIGNALS]) if size >= HEADER_BYTES else 0
            self.header += raw.read(HEADER_BYTES * max(count, 0)).translate(SPACED)
        if len(self.header) < HEADER_BYTES * (count + 1):
            raise DataError(f"{path} is cut short within its header")
        if int(self.header[LENGTH]) != len(self.header):
            raise ValueError("its header is wrong about its own length")
        # Some writers spell numbers with their country's decimal comma.
        for part in (DURATION, slice(*(HEADER_BYTES + count * n for n in PHYSICAL_LIMITS))):
            number = self.header[part].replace(b",", b".")
            self.header = self.header[: part.start] + number + self.header[part.stop :]
        labels = self._fields(0, LABEL_BYTES, count)
        samples = list(map(int, self._fields(BEFORE_SAMPLES, SAMPLES_BYTES, count)))
        if min(samples, default=0) < 1:
            raise ValueError("its header gives no samples for a signal")
        ends = list(accumulate((n * (2 + self.is_bdf) for n in samples), initial=0))
        marked = b"BDF Annotations" if self.is_bdf else b"EDF Annotations"
        places = zip(labels, pairwise(ends), strict=True)
        self.annotation_bytes = [
            slice(*place) for label, place in places if label.strip() == marked
        ]
        if len(self.annotation_bytes) < count and not float(self.header[DURATION]) > 0:
            raise ValueError("its data records have no duration")
        self.record_bytes = ends[-1]
        # By a signal's key, where each range of padding starts and stops, in samples.
        self.unrecorded: dict[tuple[int, int, int], NDArray[np.int64]] = {}
        held, claimed = (size - len(self.header)) // ends[-1], int(self.header[RECORDS])
        self.records = held if claimed == UNKNOWN_LENGTH else claimed
        self.unclaimed = held - self.records
        if claimed < 1 and claimed != UNKNOWN_LENGTH and held:
            raise ValueError(f"its header claims {claimed} data records, and it holds {held:,}")
        if not 0 < self.records <= held:
            raise DataError(
                f"{path} is cut short: it holds {held:,} data records, and its header claims "
                f"{claimed:,}"
            )

    def _fields(self, before: int, width: int, count: int) -> list[bytes]:
        start = HEADER_BYTES + before * count
        return [self.header[start + n * width : start + (n + 1) * width] for n in range(count)]

    def _bytes(self, first: int, stop: int, prefix: bytes = b"") -> bytearray:
        content = bytearray(len(prefix) + (stop - first) * self.record_bytes)
        content[: len(prefix)] = prefix
        with self.path.open("rb") as raw:
            raw.seek(len(self.header) + first * self.record_bytes)
            if raw.readinto(memoryview(content)[len(prefix) :]) < len(content) - len(prefix):
                raise DataError(f"{self.path} became shorter while it was being read")
        return content

    def parse(self, first: int, stop: int) -> Any:
        content = self._bytes(first, stop, self.header)
        content[RECORDS] = b"%-8d" % (stop - first)
        read: Any = edfio.read_bdf if self.is_bdf else edfio.read_edf
        return read(content, header_encoding="latin-1")

    def annotations(self) -> tuple[Floats, list[_Note]]:
        """When each data record begins, which edfio does not tell, and the annotations."""
        onsets: list[float] = []
        notes = []
        step = max(1, BYTES_AT_ONCE // self.record_bytes)
        for first in range(0, self.records if self.annotation_bytes else 0, step):
            content = memoryview(self._bytes(first, min(first + step, self.records)))
            for start in range(0, len(content), self.record_bytes):
                found = [
                    t for own in self.annotation_bytes for t in TAL.findall(content[start:][own])
                ]
                if not found:
                    raise ValueError(f"data record {len(onsets) + 1:,} does not give its time")
                onsets.append(float(found[0][0]))
                for onset, duration, texts in found:
                    for text in filter(None, texts.split(b"\x14")):
                        since = round(float(onset) - onsets[0], 9)
                        notes.append(_Note(since, float(duration or 0), header_text(text)))
        return np.array(onsets), notes

    def column_of(self, text: str) -> tuple[str, str]:
        """An annotation's column and its value. `export` writes `NAME: ` before all but labels."""
        _, equipment, label = header_text(self.header[RECORDING]).partition(f" {EQUIPMENT} ")
        name, colon, value = text.partition(": ")
        if equipment and colon:
            return name, value
        return label if label in NAMED_LABELS else "annotation", text

    def __call__(self, requests: Sequence[Request]) -> list[Floats]:
        """A key is the signal's number, its samples in a data record, and its first record."""
        spans = [(key[2] * key[1] + first, key[2] * key[1] + stop) for key, first, stop in requests]
        each = [request.key[1] for request in requests]
        first = min(span[0] // n for span, n in zip(spans, each, strict=True))
        stop = max(-(-span[1] // n) for span, n in zip(spans, each, strict=True))
        with _reading(self.path):
            signals = self.parse(first, stop).signals
            data = {number: signals[number].data for number in {r.key[0] for r in requests}}
        return [
            self._blanked(data[request.key[0]][start - first * n : end - first * n], request)
            for request, (start, end), n in zip(requests, spans, each, strict=True)
        ]

    def _blanked(self, values: Floats, request: Request) -> Floats:
        if (spans := self.unrecorded.get(request.key)) is None:
            return values
        values, spans = values.copy(), (spans - request.first).clip(0, len(values))
        for start, stop in spans[spans[:, 0] < spans[:, 1]].tolist():
            values[start:stop] = np.nan
        return values


def _annotations(notes: list[_Note]) -> Annotations:
    """Where they overlap, the later one wins, and of two that begin together the shorter."""
    onsets, durations, texts = zip(*sorted(notes, key=lambda n: (n[0], -n[1])), strict=True)
    ends = np.where(np.array(durations) > 0, np.add(onsets, durations).round(9), np.nan)
    return Annotations(np.array(onsets), ends, np.array([t.strip() for t in texts], object))


def _add_signals(
    record: Record, file: _File, edf: Any, onsets: Floats, padding: list[_Note]
) -> None:
    duration = exact(edf.data_record_duration)
    # Only EDF+D may have gaps. Writers round the times of data records, so a gap is half a sample.
    breaks: list[int] = []
    if len(onsets) and file.header[RESERVED].startswith((b"EDF+D", b"BDF+D")):
        sample = float(duration) / max(signal.samples_per_data_record for signal in edf.signals)
        gaps = np.diff(onsets) - float(duration)
        if (gaps < -sample / 2).any():
            raise ValueError(f"data record {gaps.argmin() + 2:,} begins before the last one ends")
        breaks = (np.flatnonzero(gaps > sample / 2) + 1).tolist()
    stretches = list(pairwise([0, *breaks, file.records]))

    @cache
    def clock(each: int, first: int, stop: int) -> RegularClock:
        origin = exact(onsets[first] - onsets[0]) if first else Fraction(0)
        return RegularClock(each / duration, each * (stop - first), origin)

    signals = edf.signals
    names = tidy_names([header_text(signal.label.encode("latin-1")) for signal in signals], [])
    for number, (name, signal) in enumerate(zip(names, signals, strict=True)):
        unit = header_text(signal.physical_dimension.encode("latin-1")) or None
        each, (low, high) = signal.samples_per_data_record, signal.physical_range
        if not math.isfinite(high - low):
            raise ValueError(f"the physical limits of {name!r} are not numbers")
        if signal.digital_min == signal.digital_max or low == high:
            record.warnings.append(f"{name!r} has no calibration, so its values are raw counts")
            unit = None
        own = [note[:2] for note in padding if note.text in (PADDING, f"{PADDING} {name}")]
        for first, stop in stretches:
            timing = clock(each, first, stop)
            record.signals.append(Signal(name, unit, timing, file, (number, each, first)))
            if own:
                spans = (np.cumsum(own, axis=1) - float(timing.origin)) * float(timing.rate)
                file.unrecorded[number, each, first] = np.rint(spans).astype(np.int64)
    if file.unclaimed:
        record.warnings.append(f"left out {file.unclaimed:,} data record(s) past its stated length")
