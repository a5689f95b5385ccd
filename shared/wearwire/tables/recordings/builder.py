"""From records and data options to a table: subjects, channels, labels and time."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import fields, replace

from wearwire.tables.as_trained import AsTrained
from wearwire.tables.files import natural, subject_names
from wearwire.tables.options import DataOptions
from wearwire.tables.recordings.channels import match_channels, match_letter_case
from wearwire.tables.recordings.condition import Condition
from wearwire.tables.recordings.qrs import detect_beats
from wearwire.tables.recordings.record import Annotations, Floats, Record
from wearwire.tables.recordings.rows import RecordRows
from wearwire.tables.recordings.side_labels import add_labels
from wearwire.tables.recordings.table import RecordingTable
from wearwire.tables.roles import choose_positive
from wearwire.wire.errors import DataError
from wearwire.wire.limits import MAX_CLASSES
from wearwire.wire.names import find_name
from wearwire.wire.positive import positive_classes
from wearwire.wire.schema import Column, Kind, Role, Schema
from wearwire.wire.spelling import read_number

SUBJECT, RUN, TIME, EVENT, MARK = "subject", "run", "time", "event", "mark"
# The label that is taken if none is named: the first of these that the records have.
USUAL_LABELS = ("beat", "rhythm", "annotation")
FOR_TABLES = ("header", "delimiter", "decimal", "date_format", "encoding", "sheet", "skip")


class RecordingBuilder:
    """The steps from records to their table. Each step changes the records in place."""

    def __init__(self, name: str, records: list[Record], options: DataOptions) -> None:
        self.name, self.options = name, options
        self.records = sorted(records, key=lambda record: natural(record.path))
        self.choices: list[str] = []
        self.warnings = [f"{r.path}: {warning}" for r in self.records for warning in r.warnings]

    def read(self) -> RecordingTable:
        self._check_options()
        match_letter_case(self.records)
        self._name_records()
        subjects = self._subjects()
        label = None
        if self.options.labels is not None:
            label = add_labels(self.records, subjects, self.options, self.warnings)
        self._select()
        if label is not None and not self._texts(label):
            raise DataError(
                f"--labels: {self.options.labels} has none of its ranges within a recording; its "
                "times are those that `inspect` shows, as dates or in seconds"
            )
        self._blank()
        label = self._label(label)
        self._mark(label)
        self.records.sort(key=lambda record: (natural(subjects[record]), record.start or 0))
        keys = {SUBJECT: [subjects[record] for record in self.records]}
        if self.options.subject not in (None, SUBJECT):
            keys[RUN] = [record.name for record in self.records]
        schema = self._schema(keys, None if self.options.no_label else label)
        runs = list(zip(keys[SUBJECT], self._rows(keys, schema), strict=True))
        if self.options.where and not (runs := [run for run in runs if run[1].count]):
            raise DataError(f"--where {self.options.where!r} leaves none of the rows")
        if unplaced := sum(rows.unplaced for _, rows in runs):
            self.warnings.append(f"left out {unplaced:,} annotation(s) where no signal is recorded")
        if label is not None and not self.options.no_label:
            if bare := [r.name for r in self.records if label not in r.annotations]:
                self.warnings.append(
                    f"{len(bare):,} record(s) have no {label!r} annotations, so their rows have no "
                    f"label: {', '.join(bare[:10])}"
                )
            classes, positive = self._classes(schema[label], [rows for _, rows in runs])
            schema = replace(schema, classes=classes, positive=positive)
        elif self.options.positive is not None:
            raise DataError(f"--positive needs a label, and {self.name} has none; see --labels")
        return RecordingTable(self.name, schema, runs, self.choices, self.warnings)

    def _schema(self, keys: dict[str, list[str]], label: str | None) -> Schema:
        channels, annotations = (
            match_channels(self.records, self.warnings),
            self._annotations(label),
        )
        dated = all(record.start is not None for record in self.records)
        columns = (
            *(
                Column(key, Kind.CATEGORY, Role(key), tuple(dict.fromkeys(keys[key])))
                for key in keys
            ),
            Column(TIME, Kind.TIMESTAMP if dated else Kind.NUMBER, Role.TIME),
            *channels,
            *annotations.values(),
        )
        fastest = max((column.rate for column in channels if column.rate), default=None)
        return Schema(columns, period=fastest and 1 / fastest)

    def _rows(self, keys: dict[str, list[str]], schema: Schema) -> Iterator[RecordRows]:
        condition = Condition(self.options.where, schema) if self.options.where else None
        codes = {key: {name: n for n, name in enumerate(schema[key].categories)} for key in keys}
        for n, record in enumerate(self.records):
            own = {key: codes[key][names[n]] for key, names in keys.items()}
            yield RecordRows(record, schema, own, condition)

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
            if wanted:
                record.moments = None
        empty = [record.name for record in self.records if not record.clocks]
        self.records = [record for record in self.records if record.clocks]
        if not self.records:
            raise DataError(f"{self.name} has no samples to read")
        for record in self.records:
            record.annotations = {n: a.within(record.end) for n, a in record.annotations.items()}
        if empty:
            self.warnings.append(
                f"left out {len(empty):,} record(s) with no samples of these channels: "
                + ", ".join(empty[:10])
            )

    def _blank(self) -> None:
        """Apply --missing, whose codes are in physical units."""
        names = dict.fromkeys(s.name for record in self.records for s in record.signals)
        codes = defaultdict(list)
        for rule in self.options.missing:
            name, _, value = rule.rpartition("=")
            if (code := read_number(value.strip())) is None:
                raise DataError(f"--missing: a recording holds numbers, and {value!r} is none")
            for channel in names if name == "*" else [self._find(name, names, "--missing")]:
                codes[channel].append(code)
        for record in self.records if codes else ():
            record.signals = [replace(s, codes=tuple(codes[s.name])) for s in record.signals]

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

    def _texts(self, name: str) -> set[str]:
        return {text for own in self._all(name) for text in own.distinct}

    def _mark(self, label: str | None) -> None:
        """Detected beats, or a point label's moments, go in a column that does not tell a class."""
        events: dict[Record, Floats] = {}
        if self.options.detect:
            events, note = detect_beats(self.records, named=bool(self.options.channel))
            self.choices.append(note)
        elif label is not None and all(annotations.are_points for annotations in self._all(label)):
            events = {
                r: r.annotations[label].onsets for r in self.records if label in r.annotations
            }
        for record, onsets in events.items():
            record.annotations[EVENT] = Annotations.points(onsets, MARK, (MARK,))

    def _annotations(self, label: str | None) -> dict[str, Column]:
        names = {name for record in self.records for name in record.annotations}
        roles = {label: Role.LABEL, EVENT: Role.EVENT}
        columns = {}
        for name in sorted(names, key=lambda name: (name == label, name != EVENT, name)):
            if len(self._texts(name)) > MAX_CLASSES and name != label:
                self.warnings.append(f"left out {name!r}, which holds free text")
                for record in self.records:
                    record.annotations.pop(name, None)
                continue
            known = self._all(name)[0].known
            classes = known or tuple(sorted(self._texts(name), key=natural))
            columns[name] = Column(name, Kind.CATEGORY, roles.get(name, Role.OTHER), classes)
        return columns

    def _classes(self, label: Column, runs: list[RecordRows]) -> tuple[tuple[str, ...], str | None]:
        """Those that occur, so --where has to be applied to find them."""
        found: dict[str, float] = defaultdict(float)
        shares: Iterable[tuple[str, float]]
        for run in runs:
            if (own := run.record.annotations.get(label.name)) is None:
                continue
            if self.options.where:
                shares = zip(label.categories, run.class_counts(label).tolist(), strict=True)
            else:
                each = own.shares(run.record.end)
                shares = ((text, each[own.texts == text].sum()) for text in own.distinct)
            for name, share in shares:
                found[name] += share
        # A patient with no ventricular beat can still be scored for them.
        asked = positive_classes(self.options.positive)
        counts = {c: math.ceil(found[c]) for c in label.categories if found[c] or c in asked}
        if len(counts) > MAX_CLASSES:
            raise DataError(
                f"the label {label.name!r} has {len(counts):,} values, and the most is "
                f"{MAX_CLASSES} classes; use --labels or --no-label"
            )
        positive, note = choose_positive(label.name, counts, self.options.positive)
        # A trained model has its own positive class, and reads the label only for its events.
        if not isinstance(self.options, AsTrained):
            self.choices.append(note)
        return tuple(counts), positive
