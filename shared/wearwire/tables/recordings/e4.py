"""Empatica E4 sessions: a CSV for each sensor, which starts with its time and its rate."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime
from fractions import Fraction
from pathlib import Path
from typing import IO

import numpy as np

from wearwire.tables.formats.part import BLOCK_BYTES, InputFile
from wearwire.tables.recordings.record import (
    Annotations,
    Clock,
    Floats,
    IrregularClock,
    Record,
    RegularClock,
    Signal,
    exact,
)
from wearwire.tables.recordings.spill import Spill
from wearwire.wire.errors import DataError

# Each file's channels, and their unit. Empatica gives none for the pulse wave.
SENSORS = {
    "ACC": (("ACC_x", "ACC_y", "ACC_z"), "g/64"),
    "BVP": (("BVP",), None),
    "EDA": (("EDA",), "uS"),
    "HR": (("HR",), "bpm"),
    "IBI": (("IBI",), "s"),
    "TEMP": (("TEMP",), "degC"),
}
# Heart rate starts ten seconds after the other sensors.
MOST_SPREAD_SECONDS = 3600
START = r"(\d{9,10}(\.\d*)?|\d{4}-\d\d-\d\d[ T][\d:.]+)"
HEADER = re.compile(rf"\W*{START}([,;\t] ?IBI\s|([,;\t] ?\1)*\s+[1-9]\d?(\.0*)?[,;\s])")


def read_e4(files: Sequence[InputFile]) -> list[Record]:
    """A record for each folder or zip that holds an E4's files."""
    folders = defaultdict(list)
    for file in files:
        stem = file.stem.upper()
        if file.suffix == ".csv" and (stem in SENSORS or stem.startswith("TAGS")):
            folders[Path(file.name).parent].append(replace(file, stem=stem))
    sessions = {folder: own for folder, own in folders.items() if any(map(_has_header, own))}
    if not sessions:
        return []
    spill = Spill()
    return [_session(folder, own, spill) for folder, own in sessions.items()]


def _has_header(file: InputFile) -> bool:
    with file.reading(), file.open() as raw:
        return file.stem in SENSORS and bool(HEADER.match(raw.read(200).decode("ascii", "ignore")))


def _session(folder: Path, files: list[InputFile], spill: Spill) -> Record:
    name = re.sub(r"(?i)\.zip$", "", folder.absolute().name)
    record = Record(str(folder), name, [])
    sensors, presses = {}, []
    for file in files:
        with file.reading(), file.text("utf-8") as text:
            try:
                if file.stem not in SENSORS:
                    presses += [_moment(line) for line in text if line.strip()]
                elif first := text.readline().strip():
                    delimiter = next((mark for mark in ";\t" if mark in first), ",")
                    start = _moment(first.partition(delimiter)[0])
                    sensors[file.stem] = (start, *_samples(text, file.stem, delimiter))
                elif file.stem != "IBI":
                    record.warnings.append(f"{Path(file.name).name} is empty")
            except ValueError as error:
                raise DataError(f"{file.name} is damaged or cut short: {error}") from error
    origin = min(start for start, _, _ in sensors.values())
    if (spread := max(start for start, _, _ in sensors.values()) - origin) > MOST_SPREAD_SECONDS:
        raise DataError(
            f"{folder}: its sensors' files start {float(spread) / 3600:,.0f} hours apart; they are "
            "of different sessions, or a spreadsheet has rounded a first line"
        )
    record.start = round(origin * 10**6)
    for sensor, (start, rate, samples) in sorted(sensors.items()):
        clock: Clock
        if rate is None:
            clock = IrregularClock.of(samples[:, 0] + float(start - origin), spill)
            samples = samples[:, 1:]
        else:
            clock = RegularClock(rate, len(samples), start - origin)
        names, unit = SENSORS[sensor]
        for channel, values in zip(names, samples.T, strict=True):
            record.signals.append(Signal(channel, unit, clock, spill, spill.add(values)))
    if presses:
        onsets = np.array([float(press - origin) for press in presses])
        record.annotations["tag"] = Annotations.points(onsets, "pressed")
    return record


def _samples(text: IO[str], sensor: str, delimiter: str) -> tuple[Fraction | None, Floats]:
    """The rate and the rows. Heartbeats have no rate: each row starts with its own time."""
    timed = sensor == "IBI"
    rate = None if timed else float(text.readline().partition(delimiter)[0])
    if rate is not None and not 1e-6 < rate < 1e6:
        raise ValueError(f"its second line gives a rate of {rate:g}")
    width = len(SENSORS[sensor][0]) + timed
    blocks = iter(lambda: text.read(BLOCK_BYTES) + text.readline(), "")
    parts = [_numbers(block, delimiter, width) for block in blocks if not block.isspace()]
    samples = np.concatenate([np.empty((0, width)), *parts])
    if timed and not (np.diff(samples[:, 0], prepend=-1e-9, append=1e9) > 0).all():
        raise ValueError("its beats are not in order of time")
    return None if rate is None else exact(rate), samples


def _numbers(lines: str, delimiter: str, width: int) -> Floats:
    try:
        if width == 1 and delimiter not in lines:
            # NumPy parses one long line in half the time of many short ones.
            return np.loadtxt([lines.replace("\n", " ")], ndmin=1)[:, None]
        rows = np.loadtxt(lines.splitlines(), delimiter=delimiter, ndmin=2)
    except ValueError as error:
        # Its row counts from the start of these lines, and not of the file.
        raise ValueError(str(error).partition(" at row")[0]) from error
    if rows.shape[1] != width:
        raise ValueError(f"it has {rows.shape[1]} columns, and an E4 writes {width}")
    return rows


def _moment(text: str) -> Fraction:
    """Seconds since 1970. Later exports spell the moment as a date, in UTC."""
    if "-" in text:
        moment = datetime.fromisoformat(text.strip())
        text = f"{moment.replace(tzinfo=moment.tzinfo or UTC).timestamp():.6f}"
    return Fraction(text.strip())
