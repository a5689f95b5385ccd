"""Find the column that says whose each row is, in a table where no option names one.

People show in the data as a column of many values, each repeating, whose rows are far more alike
than chance. Likeness is the intraclass correlation: the share of the other columns' variance that
lies between the groups. Names only break ties, and decide where the data shows nothing.
"""

from collections.abc import Sequence
from functools import cached_property
from math import isqrt

import numpy as np

from wearwire.features.inputs import WORDS, Floats, Indices
from wearwire.models.leaks import differ_by_chance, neighbour_correlation
from wearwire.wire.batch import Batch
from wearwire.wire.names import (
    IDENTIFIERS,
    RUNS,
    SUBJECTS,
    names_date,
    names_identifier,
    names_time,
    words,
)
from wearwire.wire.schema import Column, Kind, Role

# A device or a bed may stand for a person, but there may also be just a few kinds of them.
PEOPLE = SUBJECTS - {"device", "bed"}
# Such inputs can group rows as people do, and are still inputs.
ATTRIBUTES = {"age", "year", "years", "weight", "height", "score", "hospital", "site", "clinic"}
ATTRIBUTES |= {"centre", "center", "ward", "region", "country", "state", "county", "city"}

# A column with no telling name needs about this many values of like frequency.
MANY = 7
# The likeness of the inputs that makes a subject of an input, and of a column that is none.
ALIKE, SOMEWHAT_ALIKE = 0.3, 0.1
# The evidence comes from a sample of the rows, and from the columns at either end.
SAMPLE_ROWS, END_COLUMNS = 3000, 30
SHUFFLES = 20


def implied_subject(batch: Batch, y: Indices) -> str | None:
    """The column whose values are people, if there is one. `y` is -1 without a label."""
    schema = batch.schema
    recording = schema.named(Role.TIME) or schema.read_as.get("window")
    roles = (Role.FEATURE, Role.OTHER) if recording else (Role.FEATURE, Role.OTHER, Role.RUN)
    kept = {name.casefold() for name in schema.read_as.get("keep", ())}
    columns = [c for c in schema.columns if c.role in roles and c.name.casefold() not in kept]
    columns = [c for c in columns if not _holds_moments(c)]
    sample = _Sample(batch, y)
    codes = [c for c in columns if _may_be_code(c, sample.batch)]
    codes = [c for c in codes if c.role is not Role.FEATURE] + _ends(
        [c for c in codes if c.role is Role.FEATURE]
    )
    found = [_Candidate(c, sample) for c in codes if not _counts_samples(c, batch, y)]
    if alike := [candidate for candidate in found if candidate.groups_alike_rows()]:
        return _best(alike).name
    for candidate in sorted(found, key=lambda candidate: candidate.rank, reverse=True):
        if _named_and_repeats(candidate, batch) or _separates_recordings(candidate, batch):
            return candidate.name
    # Failing all those, a column that looks like a measurement may be all that tells people apart.
    others = (_Candidate(c, sample) for c in _ends(columns) if c not in codes)
    alike = [c for c in others if c.values >= MANY and c.one_class_each and c.groups_alike_inputs()]
    return _best(alike).name if alike else None


class _Sample:
    """Some rows, with each input as ranks, less the mean rank of the row's class."""

    def __init__(self, batch: Batch, y: Indices) -> None:
        # However long the table, this many rows hold about 250 pairs if everyone came twice.
        size = min(len(batch), max(SAMPLE_ROWS, isqrt(500 * len(batch))))
        rows = np.random.default_rng(0).choice(len(batch), size, replace=False)
        self.whole, self.batch, self.y = batch, batch.take(rows), y[rows]
        self.names = [column.name for column in _ends(batch.schema.features)]

    def codes(self, name: str) -> Indices:
        """In the order of the values, and -1 where missing."""
        present = ~self.batch.missing(name)
        codes = np.full(len(present), -1)
        codes[present] = np.unique(self.batch[name][present], return_inverse=True)[1]
        return codes

    @cached_property
    def ranks(self) -> Floats:
        ranks = np.empty((len(self.y), len(self.names)))
        for column, name in enumerate(self.names):
            counts = np.bincount(codes := self.codes(name) + 1)
            ranks[:, column] = (counts.cumsum() - counts / 2)[codes]
        # Otherwise a column that follows the label would seem to group alike rows.
        for label in np.unique(self.y):
            ranks[self.y == label] -= ranks[self.y == label].mean(axis=0)
        return ranks

    @cached_property
    def originals(self) -> Indices:
        """The rows that copy no earlier one."""
        hashes = self.ranks @ np.sqrt(np.arange(len(self.names)) + 2.5)
        return np.unique(hashes, return_index=True)[1]


class _Candidate:
    """A column that might hold people, with its value in each sampled row."""

    likeness = 0.0

    def __init__(self, column: Column, sample: _Sample) -> None:
        self.name, self.sample, self.codes = column.name, sample, sample.codes(column.name)
        self.is_input = column.role is Role.FEATURE
        self.is_text = column.kind in WORDS
        self.has_digits = any(map(str.isdigit, "".join(column.categories)))
        self.named = not self.is_input and names_identifier(self.name)
        self.is_person = self.named and bool(PEOPLE.intersection(words(self.name)))
        # A number that is an input may be a measurement, unless it counts up without gaps.
        self.is_code = self.is_text or not self.is_input or _numbering(sample.batch, self.name)
        sizes = np.bincount(self.codes + 1)[1:]
        self.values = float(sizes.sum() ** 2 / max(sizes @ sizes, 1))
        called_id = self.named and set(words(self.name)) <= IDENTIFIERS
        self.rank = self.is_person, self.values >= MANY, called_id, self.is_code
        # Copies of a row share every measurement, which makes none of them a person.
        self.rows = slice(None) if self.is_code else sample.originals
        self.y = sample.y[self.rows]
        self.labelled = np.where(self.y >= 0, self.codes[self.rows], -1)

    @cached_property
    def one_class_each(self) -> bool:
        return _one_class_each(self.labelled, self.y)

    def groups_alike_inputs(self, enough: float = ALIKE) -> bool:
        codes, ranks = self.codes[self.rows], self.sample.ranks[self.rows]
        inputs = ranks[:, [name != self.name for name in self.sample.names]]
        self.likeness = _likeness(inputs, codes)
        return self.likeness >= enough and _beyond_chance(self.likeness, inputs, codes)

    def groups_alike_rows(self) -> bool:
        if self.values < MANY and not self.named:
            # So few people have to show every sign.
            coded = self.has_digits and self.values >= MANY / 2
            return coded and self.one_class_each and self.groups_alike_inputs()
        classes = (self.y[:, None] == np.unique(self.y[self.y >= 0])[:END_COLUMNS]).astype(float)
        label = _likeness(classes, self.labelled)
        if self.groups_alike_inputs(ALIKE if self.is_input and label < 0.5 else SOMEWHAT_ALIKE):
            return self.one_class_each or not self._may_be_kinds()
        # With inputs that show nothing, people still show if each has one diagnosis.
        if self.values < MANY or not self.one_class_each:
            return False
        if not self.is_input:
            return True
        if self.is_text:
            return self.values >= 3 * MANY or self.has_digits
        # A score may fix the class too, but then its values are in the classes' order.
        steps, sizes = np.diff(self.sample.whole[self.name]), np.bincount(self.codes + 1)[1:]
        return bool(label > 0.5 or (self.is_code and ((steps >= 0).all() or not np.ptp(sizes))))

    def _may_be_kinds(self) -> bool:
        """A dozen jobs group alike rows too, but not in equal shares, or one stretch each."""
        coded = self.has_digits if self.is_text else self.is_code
        if not self.is_input or coded or self.values >= 3 * MANY:
            return False
        values, sizes = self.sample.whole[self.name], np.bincount(self.codes + 1)[1:]
        return bool(np.ptp(sizes) and np.count_nonzero(values[1:] != values[:-1]) >= len(sizes))


def _best(alike: list[_Candidate]) -> _Candidate:
    """The most alike of the best named, or a coarser one: a patient, rather than a visit."""
    top = max(candidate.rank for candidate in alike)
    alike = sorted((c for c in alike if c.rank == top), key=lambda c: (-c.likeness, -c.values))
    best = alike[0]
    for other in alike[1:]:
        # Any grouping of people, such as by their job, inherits this share of their likeness.
        share = other.values / best.values
        own = other.likeness > best.likeness * (share + (1 - share) / 3)
        pairs = np.unique(best.codes * (other.codes.max() + 2) + other.codes)
        if share < 2 / 3 and own and len(pairs) <= 1.05 * len(np.unique(best.codes)):
            best = other
    return best


def _holds_moments(column: Column) -> bool:
    """Rows of one minute are alike, but to hold minutes out would split neighbouring rows."""
    name = column.name
    if {"birth", "birthday", "birthdate", "born", "dob"}.intersection(words(name)):
        return False
    return column.kind is Kind.TIMESTAMP or names_date(name) or names_time(name)


def _may_be_code(column: Column, batch: Batch) -> bool:
    """Words, or whole numbers that are not of the size of ages, pulse rates or years."""
    name = column.name
    if column.role is not Role.FEATURE:
        return column.kind is not Kind.TIMESTAMP
    # A hospital number is a patient's.
    said = set(words(name))
    if said & ATTRIBUTES and not said & (PEOPLE | {"number", "no"}):
        return False
    if column.kind in WORDS:
        return True
    values = batch.numbers(name)[~batch.missing(name)]
    if len(values) < 0.8 * len(batch) or not _whole(values) or values.min(initial=0) < 0:
        return False
    low, high = values.min(initial=np.inf), values.max(initial=0)
    return not 1900 <= low <= high <= 2100 and (high > 250 or _numbering(batch, name))


def _numbering(batch: Batch, name: str) -> bool:
    """Whole numbers with few gaps, or with some where they start as numberings do: 1, 101, 1001."""
    values = np.unique(batch[name][~batch.missing(name)]).astype(float)
    if not len(values) or not _whole(values):
        return False
    return bool(len(values) >= (0.5 if values[0] % 100 <= 1 else 0.9) * (np.ptp(values) + 1))


def _whole(values: Floats) -> bool:
    return bool((np.isfinite(values) & (values == values.round())).all())


def _likeness(values: Floats, codes: Indices) -> float:
    """The columns' mean intraclass correlation, over the groups of two rows or more.

    The variance between groups is taken from the differences of neighbouring groups. What follows
    a measurement smoothly, as blood pressure follows age, therefore counts for nothing.
    """
    sizes = np.bincount(codes + 1)
    rows = np.flatnonzero((codes >= 0) & (sizes[codes + 1] > 1))
    sizes = sizes[1:][sizes[1:] > 1]
    if len(sizes) < 2:
        return 0.0
    values = values[rows[np.argsort(codes[rows])]]
    values -= values.mean(axis=0)
    total = np.einsum("ij,ij->j", values, values)
    means = np.add.reduceat(values, sizes.cumsum() - sizes) / sizes[:, None]
    within = (total - sizes @ means**2) / (len(rows) - len(sizes))
    weights = 1 / (1 / sizes[1:] + 1 / sizes[:-1])
    between = (weights @ np.diff(means, axis=0) ** 2 - len(weights) * within) / (2 * weights.sum())
    varies = total > 1e-6
    return float(np.mean(between[varies] / total[varies]) * len(rows)) if varies.any() else 0.0


def _beyond_chance(likeness: float, values: Floats, codes: Indices) -> bool:
    """Four standard deviations above the likeness of shuffled groups."""
    rng, values, codes = np.random.default_rng(0), values[codes >= 0], codes[codes >= 0]
    by_chance = [_likeness(values, rng.permutation(codes)) for _ in range(SHUFFLES)]
    return bool(likeness > 4 * np.sqrt(np.mean(np.square(by_chance))))


def _one_class_each(codes: Indices, y: Indices) -> bool:
    """Whether a group's rows differ in class twenty times less often than they would by chance."""
    rows = np.flatnonzero(codes >= 0)
    rows = rows[np.argsort(codes[rows], kind="stable")]
    differ = (np.diff(y[rows]) != 0)[np.diff(codes[rows]) == 0]
    expected = differ_by_chance(y[rows]) * len(differ)
    return bool(expected >= 8 and differ.sum() < expected / 20)


def _named_and_repeats(candidate: _Candidate, batch: Batch) -> bool:
    """A column such as `patient_id` is believed even where its rows are not seen to be alike."""
    said = set(words(candidate.name))
    recording = batch.schema.named(Role.TIME) or batch.schema.read_as.get("window")
    numbered = said <= IDENTIFIERS or said & SUBJECTS or (said & RUNS and not recording)
    if not (candidate.is_person or (candidate.named and numbered and candidate.values >= MANY)):
        return False
    values = batch[candidate.name][~batch.missing(candidate.name)]
    return 1 < len(set(values.tolist())) < len(values)


def _counts_samples(column: Column, batch: Batch, y: Indices) -> bool:
    """A recording's row number that restarts: to hold it out would split neighbouring rows."""
    start, y = batch.take(slice(SAMPLE_ROWS)), y[:SAMPLE_ROWS]
    if (
        column.kind in WORDS
        or np.count_nonzero(np.diff(start.numbers(column.name)) == 1) < len(y) / 2
    ):
        return False
    signals = [c for c in _ends(batch.schema.features) if c.kind not in WORDS and c != column]
    X = np.array([start.numbers(signal.name) for signal in signals]).T
    return bool(signals and neighbour_correlation(X, y + 1))


def _separates_recordings(candidate: _Candidate, batch: Batch) -> bool:
    """Signals may look alike in everyone, but their rows still come as one series a person."""
    window = batch.schema.read_as.get("window")
    fewest = 2.5 if window or candidate.named else MANY
    if not candidate.is_code or candidate.values < fewest or (candidate.codes < 0).any():
        return False
    if (seconds := batch.seconds()) is not None:
        # People share moments, and none has one moment twice.
        moments = np.unique(seconds[: 10 * SAMPLE_ROWS], return_inverse=True)[1]
        sizes = np.bincount(moments)
        if sizes @ (sizes - 1) / 2 >= 20 * candidate.values:
            values = batch[candidate.name][: len(moments)].tolist()
            return len(set(zip(moments.tolist(), values, strict=True))) == len(moments)
    if not window:
        return False
    # Each value is one unbroken stretch, long enough for a window.
    values = batch[candidate.name]
    firsts = values[np.r_[True, values[1:] != values[:-1]]]
    return len(firsts) * window <= len(values) and len(set(firsts.tolist())) == len(firsts)


def _ends(columns: Sequence[Column]) -> list[Column]:
    return [*columns[:END_COLUMNS], *columns[END_COLUMNS:][-END_COLUMNS:]]
