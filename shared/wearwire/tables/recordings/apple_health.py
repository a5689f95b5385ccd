"""Apple Health's export.xml, which lists one kind of sample after another, in no sure order."""

import math
import re
import sys
from array import array
from collections import defaultdict
from datetime import datetime
from pathlib import Path
from xml.parsers import expat

import numpy as np

from wearwire.tables.formats.part import BLOCK_BYTES, InputFile
from wearwire.tables.recordings.record import Annotations, IrregularClock, Record, Request, Signal
from wearwire.tables.recordings.spill import Spill
from wearwire.wire.errors import DataError

ROOT = re.compile(rb"<HealthData[\s>]")
PREFIX = re.compile(r"HK(\w+?Identifier|CategoryValue|DataType|WorkoutActivityType)")
# Samples are sorted a month at a time, so memory does not grow with the years.
MONTH_SECONDS = 30 * 86_400
SAMPLES_AT_ONCE = 1 << 16


def is_apple_health(file: InputFile) -> bool:
    """The file's name depends on the phone's language, so its content decides."""
    if file.suffix != ".xml":
        return False
    with file.reading(), file.open() as raw:
        return bool(ROOT.search(raw.read(BLOCK_BYTES)))


def read_apple_health(file: InputFile) -> Record:
    """Quantities are channels. States, such as sleep, and workouts are annotations.

    Nothing is read of the wearer's characteristics, nor of the devices' names, which hold theirs.
    """
    export = _Export()
    parser = expat.ParserCreate("utf-8")
    parser.StartElementHandler, parser.EndElementHandler = export.enter, export.leave
    with file.reading(), file.open() as raw:
        # Some versions of iOS write a document type that is not well formed. Nothing needs it.
        block = raw.read(BLOCK_BYTES)
        root = next(ROOT.finditer(block)).start()
        try:
            parser.Parse(b"\n" * block.count(b"\n", 0, root) + block[root:])
            parser.ParseFile(raw)
        except expat.ExpatError as error:
            raise DataError(f"{file.name} is damaged or cut short: {error}") from error
        except (KeyError, ValueError) as error:
            line = parser.CurrentLineNumber
            raise DataError(f"{file.name}, line {line:,}: a record is damaged: {error}") from error
    archives = [folder for folder in Path(file.name).parents if folder.suffix.lower() == ".zip"]
    return export.record(file.name, archives[0].stem if archives else file.stem)


class _Export:
    def __init__(self) -> None:
        self._depth = self._count = 0
        self._first = math.inf
        self._spill = Spill()
        # By type, unit and month: times and values in turn, and where they are kept.
        self._waiting: dict[tuple[str, str, int], array[float]] = defaultdict(lambda: array("d"))
        self._kept: dict[tuple[str, str, int], list[Request]] = defaultdict(list)
        self._spans: dict[str, array[float]] = defaultdict(lambda: array("d"))
        self._states: dict[str, list[str]] = defaultdict(list)

    def enter(self, tag: str, fields: dict[str, str]) -> None:
        self._depth += 1
        # A record within a correlation, such as a blood pressure, is also listed by itself.
        if self._depth != 2 or tag not in ("Record", "Workout"):
            return
        start = _seconds(fields["startDate"])
        self._first = min(self._first, start)
        if tag == "Record" and "unit" in fields and "HKCategory" not in fields["type"]:
            key = fields["type"], fields["unit"], int(start // MONTH_SECONDS)
            self._waiting[key].extend((start, float(fields["value"])))
            self._count += 1
            if not self._count % SAMPLES_AT_ONCE:
                self._flush()
        else:
            name = "Workout" if tag == "Workout" else PREFIX.sub("", fields["type"])
            state = PREFIX.sub("", fields.get("value") or fields.get("workoutActivityType", ""))
            self._spans[name].extend((start, _seconds(fields["endDate"])))
            self._states[name].append(sys.intern(state.removeprefix(name) or name))

    def leave(self, tag: str) -> None:
        self._depth -= 1

    def _flush(self) -> None:
        for key, pairs in self._waiting.items():
            self._kept[key].append(Request(self._spill.add(np.frombuffer(pairs)), 0, len(pairs)))
        self._waiting.clear()

    def record(self, path: str, name: str) -> Record:
        self._flush()
        if self._first == math.inf:
            raise DataError(f"{path} holds no health records")
        record = Record(path, name, [], round(self._first * 10**6))
        spill, units, moved = Spill(), dict[str, str](), 0
        for (kind, unit, _), parts in sorted(self._kept.items()):
            times, values = np.concatenate(self._spill(parts)).reshape(-1, 2).T
            order = np.argsort(times, kind="stable")
            times, values = times[order] - self._first, values[order]
            # Times are whole seconds, and two devices may report the same one.
            repeats = np.arange(len(times)) - np.searchsorted(times, times)
            moved += int(np.count_nonzero(repeats))
            clock = IrregularClock.of(times + repeats / 1e6, spill)
            channel = PREFIX.sub("", kind)
            channel += f" ({unit})" * (units.setdefault(kind, unit) != unit)
            record.signals.append(Signal(channel, unit, clock, spill, spill.add(values)))
        for state, spans in self._spans.items():
            onsets, ends = np.frombuffer(spans).reshape(-1, 2).T - self._first
            order = np.lexsort((-ends, onsets))
            ends = np.where(ends > onsets, ends, np.nan)
            texts = np.array(self._states[state], object)
            record.annotations[state] = Annotations(onsets[order], ends[order], texts[order])
        record.give_rows_to_annotations()
        if moved:
            record.warnings.append(
                f"{moved:,} sample(s) share a second with another of their kind; each follows it "
                "by a microsecond"
            )
        return record


def _seconds(date: str) -> float:
    """`2014-09-13 10:27:54 +0100` as seconds since 1970."""
    if len(date) != 25:
        raise ValueError(f"{date[:40]!r} is not a date with its time zone")
    return datetime.fromisoformat(date[:19] + date[20:]).timestamp()
