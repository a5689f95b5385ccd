"""Tracks as an EDF+ or BDF+ file."""

import math
import unicodedata
from fractions import Fraction
from pathlib import Path
from typing import Any

import edfio
import numpy as np

from wearwire.tables.recordings.edf import EQUIPMENT, NAMED_LABELS, PADDING
from wearwire.tables.recordings.record import Floats
from wearwire.tables.recordings.writing.tracks import Track, Tracks
from wearwire.wire.errors import DataError

YEARS = range(1985, 2085)
NUMBER_CHARACTERS, LABEL_CHARACTERS = 8, 16
LONGEST_RECORD_SECONDS = 86_400


def write_edf(path: Path, tracks: Tracks) -> dict[str, float]:
    """Returns how far each channel's values had to move, at most, to fit the format."""
    bdf = path.suffix.lower() == ".bdf"
    seconds = math.lcm(*(track.rate.denominator for track in tracks.channels))
    if seconds > LONGEST_RECORD_SECONDS:
        raise DataError(f"{path}: the channels' rates fit no one data record; write WFDB or CSV")
    records = max(math.ceil(len(t.values) / t.rate / seconds) for t in tracks.channels)
    label = tracks.label if tracks.label in NAMED_LABELS else "annotation"

    def spelled(name: str, text: str) -> str:
        if name != tracks.label:
            return f"{name}: {text}"
        return f"{label}: {text}" if ": " in text else text

    notes = [
        (onset, None if math.isnan(end) else end - onset, spelled(name, text))
        for name, own in tracks.annotations.items()
        for onset, end, text in zip(own.onsets.tolist(), own.ends.tolist(), own.texts, strict=True)
    ]
    signals, moved = list[Any](), {}
    for track in tracks.channels:
        values = np.full(int(records * seconds * track.rate), np.nan)
        values[: len(track.values)] = track.values
        kind, bits = (edfio.BdfSignal, 24) if bdf else (edfio.EdfSignal, 16)
        signals.append(_signal(track, _label(track, signals), values, kind, bits))
        moved[track.column.name] = float(np.nanmax(np.abs(signals[-1].data - values), initial=0))
        notes += [(*span, f"{PADDING} {signals[-1].label}") for span in _gaps(values, track.rate)]
    start = tracks.start if tracks.start and tracks.start.year in YEARS else None
    if start != tracks.start:
        tracks.notes.append(f"its start, {tracks.start}, is outside the years that EDF can hold")
    file: Any = edfio.Bdf if bdf else edfio.Edf
    file(
        signals,
        recording=edfio.Recording(
            startdate=start and start.date(), equipment_code=EQUIPMENT, additional=[label]
        ),
        starttime=start and start.time(),
        data_record_duration=seconds,
        annotations=[
            edfio.EdfAnnotation(round(onset, 7), length and round(length, 7), _printable(text))
            for onset, length, text in notes
        ],
    ).write(path)
    return moved


def _label(track: Track, signals: list[Any]) -> str:
    """Long names may be alike as far as a label goes, and padding finds its signal by label."""
    label = " ".join(to_ascii(track.column.name)[:LABEL_CHARACTERS].split())
    if label and all(signal.label != label for signal in signals):
        return label
    number = f"_{len(signals) + 1}"
    return label[: LABEL_CHARACTERS - len(number)] + number


def _signal(track: Track, label: str, values: Floats, kind: Any, bits: int) -> Any:
    """EDF has no missing value, so a gap takes the lowest one."""
    known, column = values[~np.isnan(values)], track.column
    low, high = (float(known.min()), float(known.max())) if len(known) else (0.0, 0.0)
    if max(-10 * low, high) >= 10**NUMBER_CHARACTERS - 1:
        raise DataError(f"{column.name!r} has values too large for EDF's header; write WFDB or CSV")
    steps, converter = 2**bits - 1, track.converter()
    limits = (_rounded(low, math.floor), _rounded(high if high > low else low + 1, math.ceil))
    if converter is not None:
        step = converter.step * converter.factor / converter.divisor
        if (spare := steps - round((high - low) / step)) >= 0:
            below, above = _limits(low, high, step, min(spare, 1 << 16))
            steps += below + above - spare
            limits = (_rounded(low - below * step), _rounded(high + above * step))
    lowest = -(2 ** (bits - 1))
    counts = np.rint((np.nan_to_num(values, nan=low) - limits[0]) * steps / (limits[1] - limits[0]))
    return kind.from_digital(
        (counts.clip(0, steps) + lowest).astype(np.int16 if bits == 16 else np.int32),
        float(track.rate),
        label=label,
        physical_dimension=to_ascii(column.unit or "")[:NUMBER_CHARACTERS],
        physical_range=_nudged_inwards(limits),
        digital_range=(lowest, lowest + steps),
        prefiltering=f"rounded by at most {column.max_error:g}" if column.max_error else "",
    )


def _limits(low: float, high: float, step: float, spare: int) -> tuple[int, int]:
    """How many steps below and above the values to put the limits, which have eight characters.

    Limits that those spell exactly keep each value on the count that it came from.
    """
    ends = [end + sign * step * np.arange(spare + 1) for end, sign in ((low, -1), (high, 1))]
    scales = [10.0 ** _places(numbers) for numbers in ends]
    below, above = (
        np.where(s >= 1, np.abs(np.rint(n * s) / s - n) / step, np.inf).round(7)
        for n, s in zip(ends, scales, strict=True)
    )
    first = int(np.argmin(below + np.minimum.accumulate(above)[::-1]))
    return first, int(np.argmin(above[: spare + 1 - first]))


def _places(numbers: Any) -> Any:
    """The decimal places that fit. Python spells a number below 0.0001 with an exponent."""
    digits = np.floor(np.log10(np.maximum(np.abs(numbers), 1))) + 1 + (numbers < 0)
    places = np.where(digits == NUMBER_CHARACTERS, 0, NUMBER_CHARACTERS - 1 - digits)
    return np.where(np.abs(numbers) < 1e-4, 4, places)


def _rounded(number: float, direction: Any = round) -> float:
    scale = 10.0 ** int(_places(np.float64(number)))
    return float(direction(number * scale) / scale)


def _nudged_inwards(limits: tuple[float, float]) -> tuple[float, float]:
    """edfio rounds limits outwards, and a rounding error would cost one a whole last digit."""
    low, high = limits
    if not low.is_integer():
        low += abs(low) * 1e-12
    if not high.is_integer():
        high -= abs(high) * 1e-12
    return low, high


def _gaps(values: Floats, rate: Fraction) -> list[tuple[float, float]]:
    edges = np.flatnonzero(np.diff(np.isnan(values), prepend=False, append=False)) / float(rate)
    return list(zip(edges[::2].tolist(), (edges[1::2] - edges[::2]).tolist(), strict=True))


def _printable(text: str) -> str:
    """Control characters part an EDF+ file's annotations."""
    return "".join(letter if letter.isprintable() else " " for letter in text)


def to_ascii(text: str) -> str:
    """Both formats' headers are ASCII, and write a micro sign as u."""
    plain = unicodedata.normalize("NFKD", text).replace("μ", "u").replace("°", "deg")
    letters = (letter for letter in _printable(plain) if not unicodedata.combining(letter))
    return "".join(letters).encode("ascii", "replace").decode().strip()
