"""Folds that do not leak: by subject, by time, in blocks, with copies together, or stratified.

The first rule that the data allows is used, for tuning and for evaluation alike. Every training
part holds every class: what alone holds a class is never tested, and the reason says so.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wearwire.estimators.folds import stratified_folds
from wearwire.models.confounding import confounded_columns
from wearwire.models.dataset import Dataset
from wearwire.wire.errors import DataError

Index = NDArray[np.intp]
Fold = tuple[Index, Index]
SplitKind = Literal["subject", "time", "blocks", "copies", "stratified", "test"]

FOLDS = 5
# Counts of the label's changes from one row to the next.
ENOUGH_CHANGES, FEW_STRETCHES = 5, 10


@dataclass
class Split:
    """Each fold is (train, test), as rising positions in the data set.

    There may be fewer folds than were asked for, and a row may be in no test part.
    """

    kind: SplitKind
    reason: str
    folds: list[Fold]


class _Layout(NamedTuple):
    """So many test parts, each one `period`-th of the data."""

    parts: int
    period: float


def choose_split(data: Dataset, folds: int, seed: int) -> Split:
    """Cross-validation folds by the safest rule that fits the data."""
    if folds < 2:
        raise DataError(f"cross-validation needs 2 folds or more, not {folds}")
    return _choose(data, _Layout(folds, folds), seed)


def holdout(data: Dataset, share: float, seed: int) -> Split:
    """One fold whose test part is about `share` of the data: whole subjects, or the latest rows."""
    if not 0 < share < 1:
        raise DataError(f"the held-out share lies between 0 and 1, not {share}")
    return _choose(data, _Layout(1, 1 / share), seed)


def why_unmeasurable(data: Dataset) -> str | None:
    """The reason why no split of these examples gives an honest figure, if there is one."""
    if data.independent or (data.subjects is not None and np.ptp(data.subjects) > 0):
        return None
    if not len(columns := confounded_columns(data.X, data.y, data.inputs)):
        return None
    inputs, option = "the inputs drift", ""
    if not data.inputs.overlap:
        names = ", ".join(repr(data.inputs.names[column]) for column in columns[:5])
        inputs = f"{names} drift{'s' * (len(columns) == 1)}"
    if not data.is_serial:
        option = "; or if the rows are separate cases that were only sorted, give --independent"
    return (
        "the classes cannot be told from a slow drift: they come in a few long stretches, and "
        f"{inputs} nearly as far within a stretch as between them. It takes more stretches of each "
        f"class, more subjects, or another recording for evaluate --test{option}"
    )


def require_measurable(data: Dataset) -> None:
    if reason := why_unmeasurable(data):
        raise DataError(f"no honest figure can be measured, since {reason}")


def tests_two_classes(y: NDArray[np.integer], folds: list[Fold]) -> bool:
    """Whether any test part has rows to rank against each other."""
    return any(np.ptp(y[test]) for _, test in folds)


def tests_a_recording(data: Dataset, split: Split) -> bool:
    """Whether the test rows are stretches of one recording, and not separate cases."""
    recorded = split.kind == "time" and (data.is_serial or bool(data.likeness()))
    return split.kind == "blocks" or recorded


def tests_few_stretches(data: Dataset, split: Split) -> bool:
    """Whether a holdout is the end of one recording, in which the label changes seldom."""
    changes = np.count_nonzero(np.diff(data.y[split.folds[0][1]]))
    return tests_a_recording(data, split) and bool(changes < FEW_STRETCHES)


def _choose(data: Dataset, layout: _Layout, seed: int) -> Split:
    if len(data.y) == 0:
        raise DataError("there are no labelled rows to split")
    fallback = None
    for split in _candidates(data, layout, np.random.default_rng(seed)):
        if not split.folds:
            continue
        tested = sum(np.bincount(data.y[t], minlength=len(data.classes)) for _, t in split.folds)
        untested = (np.bincount(data.y, minlength=len(data.classes)) > 0) & (tested == 0)
        if untested.any():
            names = ", ".join(repr(data.classes[c]) for c in np.flatnonzero(untested)[:5])
            split.reason += f" No row of class {names} could be held out."
        if tests_two_classes(data.y, split.folds):
            return split
        fallback = fallback or split
    if fallback is None:
        raise DataError(f"{len(data.y)} labelled rows are too few to hold any out")
    return fallback


def _candidates(data: Dataset, layout: _Layout, rng: np.random.Generator) -> Iterator[Split]:
    y, serial = np.asarray(data.y, dtype=np.intp), data.is_serial
    preface, copies = "", None if serial else data.copies()
    if data.subjects is not None:
        codes = data.subjects - data.subjects.min()
        subjects = (np.cumsum(np.bincount(codes) > 0) - 1)[codes]
        if (count := int(subjects.max()) + 1) > 1:
            reason = f"Rows come from {count:,} subjects, so whole subjects are held out."
            folds = _folds(_assign(y, subjects, _with_two_classes(y, subjects, layout), rng))
            yield Split(
                "subject", reason, folds if copies is None else _purged(data, folds, copies)
            )
            preface = "Too few subjects share a class for whole subjects to be held out. "
    if data.twins is not None:
        reason = f"{data.twins_cause}, so such rows stay in one part."
        yield Split("copies", reason, _folds(_assign(y, copies, layout, rng)))
    timed = data.seconds is not None and not (data.seconds == data.seconds[0]).all()
    if timed and not preface:
        reason = "Rows have a time, so each test part is later than all its training rows."
        yield Split("time", reason, _purged(data, _forward(data, layout), copies))
        preface = "A class comes too late for training on the past alone. "
    if serial or timed:
        cause = "Rows have a time" if timed else "Rows follow each other in time"
        cause = "Windows come from a recording" if data.inputs.window else cause
    elif correlation := data.likeness():
        cause = f"Neighbouring rows of one class are alike (correlation {correlation:.2f})"
    else:
        cause = ""
    if cause:
        reason = f"{preface}{cause}, so shuffled folds would leak: each test part is"
        changes, whole = int(np.count_nonzero(y[1:] != y[:-1])), layout
        if ENOUGH_CHANGES <= changes < layout.parts:
            # Fewer folds, since a cut within each class would train on both sides of a test part.
            whole = _Layout(changes, changes)
        part = _blocks(len(y), whole)
        if changes >= whole.period and not _confined_classes(y, part):
            yield Split(
                "blocks", f"{reason} one stretch.", _purged(data, _apart(y, _folds(part)), copies)
            )
        for label in np.flatnonzero(np.bincount(y)):
            part[y == label] = _blocks(int((y == label).sum()), layout)
        folds = _purged(data, _folds(_keep_for_training(y, part, np.arange(len(y)))), copies)
        yield Split("blocks", f"{reason} one stretch of each class.", folds)
        if _gap(data):
            return
    yield _shuffled(y, copies, layout, rng, preface)


def _with_two_classes(y: Index, subjects: Index, layout: _Layout) -> _Layout:
    """Where the label is a subject's diagnosis, no more parts than can each test two classes.

    Rows are ranked within a part, so a part of one class would add nothing to the AUC.
    """
    diagnosis = np.empty(subjects.max() + 1, dtype=np.intp)
    diagnosis[subjects] = y
    second = max(2, int(np.sort(np.bincount(diagnosis, minlength=2))[-2]))
    fewer = second < layout.parts and (diagnosis[subjects] == y).all()
    return _Layout(second, second) if fewer else layout


def _shuffled(
    y: Index, copies: Index | None, layout: _Layout, rng: np.random.Generator, preface: str
) -> Split:
    folds = _folds(_assign(y, copies, layout, rng))
    reason = f"{preface}Rows look independent, so they are shuffled into parts of equal class mix."
    if copies is None:
        return Split("stratified", reason, folds)
    repeats = np.ones(len(y), dtype=bool)
    repeats[np.unique(copies, return_index=True)[1]] = False
    copied = f"{repeats.sum():,} of {len(y):,} rows repeat another beyond chance"
    if (np.bincount(y, repeats) <= 0.02 * np.bincount(y)).all():
        return Split("stratified", f"{reason} Only {copied}; each stays with its twin.", folds)
    return Split("copies", f"{preface}{copied}, so copies stay in one part.", folds)


def _assign(y: Index, units: Index | None, layout: _Layout, rng: np.random.Generator) -> Index:
    """Each row's test part, or -1. The units that hold the rarest class are spread first."""
    rarity = np.argsort(np.argsort(np.bincount(y), kind="stable")).astype(np.uint16)[y]
    period = min(layout.period, len(y) if units is None else units.max() + 1)
    part = stratified_folds(rarity, period, rng, units, start=0.5 + period // 2)
    part[part >= layout.parts] = -1
    return _keep_for_training(y, part, np.arange(len(y)) if units is None else units)


def _blocks(rows: int, layout: _Layout) -> Index:
    """Each row's test part, as stretches that reach up to the last row."""
    from_end = (np.arange(rows)[::-1] * min(layout.period, rows) / rows).astype(np.intp)
    return np.maximum(layout.parts - 1 - from_end, -1)


def _apart(y: Index, folds: list[Fold]) -> list[Fold]:
    """Where the label changes seldom, no fold trains on the rest of a stretch that it tests.

    Under a slow drift, that rest would give away the class of most of a test part.
    """
    stretch = np.cumsum(np.r_[False, y[1:] != y[:-1]])
    if stretch[-1] >= FEW_STRETCHES:
        return folds
    return [(train[~np.isin(stretch[train], stretch[test])], test) for train, test in folds]


def _confined_classes(y: Index, part: Index) -> list[int]:
    """The classes whose every row is in one test part."""
    parts = int(part.max()) + 2
    counts = np.bincount(y * parts + part + 1, minlength=(int(y.max()) + 1) * parts)
    held = counts.reshape(-1, parts) > 0
    return [int(label) for label in np.flatnonzero((held.sum(axis=1) == 1) & ~held[:, 0])]


def _keep_for_training(y: Index, part: Index, units: Index) -> Index:
    """Takes one unit of each confined class out of testing, so that every fold can learn it."""
    while confined := _confined_classes(y, part):
        part[units == units[np.argmax(y == confined[0])]] = -1
    return part


def _folds(part: Index) -> list[Fold]:
    parts = np.flatnonzero(np.bincount(part + 1)[1:])
    return [(np.flatnonzero(part != p), np.flatnonzero(part == p)) for p in parts]


def _forward(data: Dataset, layout: _Layout) -> list[Fold]:
    """Train on the past and test on what follows. Rows of one moment stay together."""
    assert data.seconds is not None
    rows = len(data.y)
    moments = np.flatnonzero(np.r_[True, data.seconds[1:] != data.seconds[:-1], True])
    all_seen = max(int(np.argmax(data.y == c)) for c in np.flatnonzero(np.bincount(data.y)))
    apart = data.rows[all_seen + 1 :] - _last_rows(data)[all_seen]
    overlap = np.count_nonzero(
        (data.rows[all_seen + 1 :] > data.rows[all_seen]) & (apart < _gap(data))
    )
    moments = moments[moments > all_seen + overlap]
    if len(moments) < 2:
        return []
    tested = 1 / layout.period if layout.parts == 1 else layout.parts / (layout.parts + 1)
    wanted = np.linspace(max(moments[0], rows * (1 - tested)), rows, layout.parts + 1)[:-1]
    nearest = np.interp(wanted, moments[:-1], np.arange(len(moments) - 1)).round().astype(int)
    cuts = np.unique(moments[nearest])
    return [(np.arange(a), np.arange(a, b)) for a, b in zip(cuts, [*cuts[1:], rows], strict=True)]


def _purged(data: Dataset, folds: list[Fold], copies: Index | None) -> list[Fold]:
    """Drops training rows that copy a test row, or overlap its readings or its horizon."""
    kept, classes = [], np.count_nonzero(np.bincount(data.y))
    for train, test in folds:
        if gap := _gap(data):
            # Another subject's rows overlap nothing, however near they are in the table.
            apart = (
                0
                if data.subjects is None
                else gap * np.cumsum(np.diff(data.subjects, prepend=0) != 0)
            )
            first, last = data.rows + apart, _last_rows(data) + apart
            ordered = test[np.argsort(first[test], kind="stable")]
            reached = np.append(-np.inf, np.maximum.accumulate(last[ordered]))
            train = train[
                reached[first[ordered].searchsorted(last[train] + gap)] + gap <= first[train]
            ]
        if copies is not None:
            train = train[~np.isin(copies[train], copies[test])]
        if np.count_nonzero(np.bincount(data.y[train])) == classes:
            kept.append((train, test))
    return kept


def _gap(data: Dataset) -> int:
    """How many rows apart two examples, and their horizons, must be to share nothing.

    A history needs no gap, since it holds no label.
    """
    return data.inputs.window or int(data.known is not None)


def _last_rows(data: Dataset) -> NDArray[np.integer]:
    return data.rows if data.known is None else data.known
