"""From records and data options to a table: subjects, channels, labels and time."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import fields, replace

from wearwire.tables.files import natural, subject_names
from wearwire.tables.options import DataOptions
from wearwire.tables.recordings.record import Annotations, Record, Signal
from wearwire.tables.recordings.rows import RecordRows
from wearwire.tables.recordings.side_labels import add_labels
from wearwire.tables.recordings.table import RecordingTable
from wearwire.tables.roles import choose_positive
from wearwire.wire.errors import DataError
from wearwire.wire.limits import MAX_CLASSES
from wearwire.wire.names import find_name
from wearwire.wire.positive import positive_classes
from wearwire.wire.schema import Column, Kind, Role, Schema

SUBJECT, RUN, TIME, EVENT, MARK = "subject", "run", "time", "event", "mark"
# The label that is taken if none is named: the first of these that the records have.
USUAL_LABELS = ("beat", "rhythm", "annotation")
FOR_TABLES = ("where", "header", "delimiter", "decimal", "date_format", "encoding", "sheet", "skip")
FOR_TABLES += ("missing",)


class RecordingBuilder:
    """The steps from records to their table. Each step changes the records in place."""

    def __init__(self, name: str, records: list[Record], options: DataOptions) -> None:
        self.name, self.options = name, options
        self.records = sorted(records, key=lambda record: natural(record.path))
        self.choices: list[str] = []
        self.warnings = [f"{r.path}: {warning}" for r in self.records for warning in r.warnings]

    def read(self) -> RecordingTable:
        self._check_options()
        self._name_records()
        subjects = self._subjects()
        label = None
        if self.options.labels is not None:
            label = add_labels(self.records, subjects, self.options, self.warnings)
        self._select()
        label = self._label(label)
        if label is not None:
            self._mark(label)
        if self.options.no_label:
            label = None
        channels, annotations = self._channels(), self._annotations(label)
        classes, positive = self._classes(label, annotations)
        self.records.sort(key=lambda record: (natural(subjects[record]), record.start or 0))
        keys = {SUBJECT: [subjects[record] for record in self.records]}
        if self.options.subject not in (None, SUBJECT):
            keys[RUN] = [record.name for record in self.records]
        codes = {key: {v: n for n, v in enumerate(dict.fromkeys(own))} for key, own in keys.items()}
        dated = all(record.start is not None for record in self.records)
        columns = (
            *(Column(key, Kind.CATEGORY, Role(key), tuple(codes[key])) for key in keys),
            Column(TIME, Kind.TIMESTAMP if dated else Kind.NUMBER, Role.TIME),
            *channels,
            *annotations.values(),
        )
        fastest = max((column.rate for column in channels if column.rate), default=None)
        schema = Schema(columns, classes, positive, period=fastest and 1 / fastest)
        runs = [
            RecordRows(record, schema, {key: codes[key][own[n]] for key, own in keys.items()})
            for n, record in enumerate(self.records)
        ]
        if unplaced := sum(run.unplaced for run in runs):
            self.warnings.append(f"left out {unplaced:,} annotation(s) where no signal is recorded")
        paired = list(zip(keys[SUBJECT], runs, strict=True))
        return RecordingTable(self.name, schema, paired, self.choices, self.warnings)

    def _check_options(self) -> None:
        own = {"time": TIME, "run": RUN, "time_unit": "s"}
        for option in fields(self.options):
            given = getattr(self.options, option.name)
            foreign = option.name in FOR_TABLES or option.name in own
            if foreign and given not in (option.default, own.get(option.name, option.default)):
                flag = option.name.replace("_", "-")
                raise DataError(f"--{flag} is for tables, and {self.name} is a recording")

    def _name_records(self) -> None:
        names = subject_names([r.name for r in self.records], [r.path for r in self.records])
        seen: Counter[str] = Counter()
        for record, name in zip(self.records, names, strict=True):
            seen[name] += 1
            record.name = name if seen[name] == 1 else f"{name}-{seen[name]}"
            taken = {SUBJECT, RUN, TIME, EVENT, *USUAL_LABELS, *record.annotations}
            record.signals = [
                replace(s, name=f"{s.name}_signal") if s.name in taken else s
                for s in record.signals
            ]

    def _subjects(self) -> dict[Record, str]:
        """Each record is a subject, unless a pattern finds the subject in its name."""
        pattern = self.options.subject
        if pattern in (None, SUBJECT):
            return {record: record.name for record in self.records}
        subjects = {}
        for record in self.records:
            try:
                found = re.search(pattern or "", record.name)
            except re.error as error:
                raise DataError(f"--subject {pattern!r} is not a pattern: {error}") from error
            if not found or not (subject := found[min(found.re.groups, 1)]):
                raise DataError(
                    f"--subject: for recordings it is a pattern that finds the subject in each "
                    f"record's name, as in 'data_([0-9]+)_'; {pattern!r} is not in {record.name!r}"
                )
            subjects[record] = subject
        return subjects

    def _select(self) -> None:
        """Apply --channel and --drop, and leave out the records that have no signal then."""
        signals = dict.fromkeys(s.name for record in self.records for s in record.signals)
        annotations = {name for record in self.records for name in record.annotations}
        wanted = {self._find(name, signals, "--channel") for name in self.options.channel}
        dropped = {self._find(n, [*signals, *annotations], "--drop") for n in self.options.drop}
        kept = (wanted or set(signals)) - dropped
        for record in self.records:
            record.signals = [s for s in record.signals if s.name in kept and s.clock.count]
            record.annotations = {n: a for n, a in record.annotations.items() if n not in dropped}
        empty = [record.name for record in self.records if not record.signals]
        self.records = [record for record in self.records if record.signals]
        if not self.records:
            raise DataError(f"{self.name} has no samples to read")
        if empty:
            self.warnings.append(
                f"left out {len(empty):,} record(s) with no samples of these channels: "
                + ", ".join(empty[:10])
            )

    def _find(self, name: str, names: Collection[str], option: str) -> str:
        if (found := find_name(" ".join(name.split()), names)) is None:
            shown = ", ".join(map(repr, list(names)[:30])) + ", ..." * (len(names) > 30)
            raise DataError(f"{option}: {self.name} has no {name!r}; it has {shown or 'none'}")
        return found

    def _label(self, from_file: str | None) -> str | None:
        names = dict.fromkeys(name for record in self.records for name in record.annotations)
        if from_file is not None:
            return from_file
        if self.options.label is not None:
            return self._find(self.options.label, names, "--label")
        usual = (name for name in USUAL_LABELS if name in names)
        return next((name for name in usual if len(self._texts(name)) <= MAX_CLASSES), None)

    def _all(self, name: str) -> list[Annotations]:
        return [record.annotations[name] for record in self.records if name in record.annotations]

    def _texts(self, name: str) -> Counter[str]:
        return Counter(text for own in self._all(name) for text in own.texts.tolist() if text)

    def _mark(self, events: str) -> None:
        """The moments of a point label also go in a column that does not tell their class."""
        if all(annotations.are_points for annotations in self._all(events)):
            for record in self.records:
                if events in record.annotations:
                    onsets = record.annotations[events].onsets
                    record.annotations[EVENT] = Annotations.points(onsets, MARK)

    def _channels(self) -> list[Column]:
        found: dict[str, list[tuple[Record, Signal]]] = defaultdict(list)
        for record in self.records:
            for signal in record.signals:
                found[signal.name].append((record, signal))
        return [self._channel(name, own) for name, own in found.items()]

    def _channel(self, name: str, own: Sequence[tuple[Record, Signal]]) -> Column:
        units = {signal.unit: record for record, signal in reversed(own)}
        if len(units) > 1:
            (one, here), (other, there) = list(units.items())[:2]
            raise DataError(
                f"{name!r} is in {one} in {here.path}, and in {other} in {there.path}; read them "
                "apart, or leave it out with --drop"
            )
        rates = {signal.clock.rate for _, signal in own}
        if len(rates) > 1:
            shown = ", ".join(f"{float(rate):g}" for rate in sorted(filter(None, rates)))
            self.warnings.append(f"{name!r} has several rates ({shown} Hz); none is resampled")
        rate = rates.pop() if len(rates) == 1 else None
        return Column(name, unit=own[0][1].unit or None, rate=float(rate) if rate else None)

    def _annotations(self, label: str | None) -> dict[str, Column]:
        names = {name for record in self.records for name in record.annotations}
        roles = {label: Role.LABEL, EVENT: Role.EVENT}
        columns = {}
        for name in sorted(names, key=lambda name: (name == label, name != EVENT, name)):
            known = self._all(name)[0].known
            classes = known or tuple(sorted(self._texts(name), key=natural))
            columns[name] = Column(name, Kind.CATEGORY, roles.get(name, Role.OTHER), classes)
        return columns

    def _classes(
        self, label: str | None, columns: dict[str, Column]
    ) -> tuple[tuple[str, ...], str | None]:
        if label is None:
            if self.options.positive is not None:
                raise DataError(f"--positive needs a label, and {self.name} has none; see --labels")
            return (), None
        found = self._texts(label)
        if len(found) > MAX_CLASSES:
            raise DataError(
                f"the label {label!r} has {len(found):,} values, and the most is {MAX_CLASSES} "
                "classes; use --labels or --no-label"
            )
        # A patient with no ventricular beat can still be scored for them.
        asked = positive_classes(self.options.positive)
        counts = {c: found[c] for c in columns[label].categories if found[c] or c in asked}
        positive, note = choose_positive(label, counts, self.options.positive)
        self.choices.append(note)
        return tuple(counts), positive
