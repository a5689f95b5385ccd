"""External validation: one source trains, and another is tested, as a split with one fold."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from wearwire.evaluation.results import require_two_classes
from wearwire.models.dataset import Dataset
from wearwire.models.splits import Split
from wearwire.wire.classes import Categories
from wearwire.wire.errors import DataError


def external_split(
    training: Dataset, test: Dataset, training_rows: int, name: str, notes: Sequence[str] = ()
) -> tuple[Dataset, Split]:
    """The training examples and then the test's, which were cut by the same inputs.

    The result's `rows` index the two sources end to end, the first of which has `training_rows`.
    """
    require_two_classes(training)
    notes = [*notes, *test.notes]
    if training.seconds is not None and test.seconds is None:
        raise DataError("--test: the training data has a time, and this has none; give --time")
    if training.positive is None:
        known = Categories(training.classes)
        codes = [known.find(own) for own in test.classes]
        y = np.array([-1 if code is None else code for code in codes])[test.y]
        if unknown := np.count_nonzero(y < 0):
            notes.append(f"{unknown:,} examples are of a class that training lacks, and left out.")
        test = replace(test, y=y).take(y >= 0)
    if len(np.unique(test.y)) < 2:
        raise DataError("--test needs examples of two or more of the classes that are trained on")
    both = _joined(training, test, training_rows).with_twins()
    trained, tested = np.split(np.arange(len(both)), [len(training)])
    reason = f"Each method is trained once, and tested on {name}."
    copies = both.copies()
    if copies is not None and (copied := np.isin(copies[trained], copies[tested])).any():
        trained = trained[~copied]
        reason += f" {copied.sum():,} training rows copy a test row, and are left out."
    if len(np.unique(both.y[trained])) < 2 or np.array_equal(training.X, test.X, equal_nan=True):
        raise DataError("--test holds the rows that are trained on; leave it out to use folds")
    both = replace(both, notes=(*training.notes, *(f"--test: {note}" for note in notes)))
    return both, Split("test", reason, [(trained, tested)])


def shared_subjects(training: Sequence[str], test: Sequence[str]) -> list[str]:
    """A note, if names recur. Two hospitals may both number their patients from 1."""
    if not (shared := {*training} & {*test}):
        return []
    return [
        f"{len(shared):,} subject(s), such as {min(shared)!r}, are named in training too. "
        "If they are the same people, the figures do not hold for new ones."
    ]


def _joined(first: Dataset, second: Dataset, first_rows: int) -> Dataset:
    joined: dict[str, Any] = {"left_out": first.left_out or second.left_out}
    for name in ("X", "y", "seconds", "known_after", "rows", "known"):
        if (own := getattr(first, name)) is not None:
            other = getattr(second, name)
            joined[name] = np.concatenate(
                [own, other + first_rows if name in ("rows", "known") else other]
            )
    for name in ("subjects", "runs"):
        own, other = getattr(first, name), getattr(second, name)
        if own is not None or other is not None:
            # A source without such a column is all one subject, or one run.
            own = np.zeros(len(first), np.intp) if own is None else own
            other = np.zeros(len(second), np.intp) if other is None else other
            joined[name] = np.concatenate([own, other + own.max() + 1])
    return replace(first, **joined)
