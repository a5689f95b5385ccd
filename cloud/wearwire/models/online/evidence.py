"""What recent labels say of the batch model's ranking, and of OS-ELM's beside it.

Labels that follow each other within a subject are not independent, so each run of equal labels
counts as one observation.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wearwire.estimators.ridge_sums import Codes
from wearwire.features.inputs import Floats, Indices
from wearwire.inference.auc import auc

# The standard errors that put a difference beyond doubt, and that back up other evidence.
SURE, LIKELY = 3.0, 2.0
# No subject counts for more than this many times the median one.
MOST_SHARE = 2


class Evidence(NamedTuple):
    """Labels, with each model's probabilities. OS-ELM's are NaN where it gave none.

    `places` count the labels as they came, and `runs` names each one's run of equal labels.
    """

    y: Codes
    subjects: Indices
    runs: Indices
    places: Indices
    batch: Floats
    online: Floats
    cross_fitted: Floats

    def take(self, rows: NDArray[Any] | slice) -> "Evidence":
        return Evidence._make(array[rows] for array in self)

    def then(self, later: "Evidence") -> "Evidence":
        return Evidence._make(map(np.concatenate, zip(self, later, strict=True)))

    def split_at_rise(self) -> tuple["Evidence", "Evidence"]:
        """Before and after the likeliest point for a rise in the batch model's error."""
        errors, count = self.excess_errors(), len(self.y)
        earlier = np.arange(1, count)
        rises = (errors.mean() - errors[:-1]).cumsum() / np.sqrt(earlier * (count - earlier))
        point = int(rises.argmax()) + 1
        return self.take(slice(point)), self.take(slice(point, None))

    def run_counts(self) -> tuple[int, int]:
        """The runs of the commonest class, and of the others."""
        counts = np.bincount(self.y[np.unique(self.runs, return_index=True)[1]], minlength=1)
        return int(counts.max()), int(counts.sum() - counts.max())

    def above_chance(self) -> float:
        """The batch model's AUC, less 0.5. NaN without two classes."""
        classes = [1] if self.batch.shape[1] == 2 else np.unique(self.y).tolist() or [0]
        return sum(auc(self.y == c, self.batch[:, c]) for c in classes) / len(classes) - 0.5

    def standard_error(self) -> float:
        """Of an AUC near 0.5, from so many runs. Further from 0.5 it errs on the large side."""
        common, others = self.run_counts()
        return float(np.sqrt((1 / common + 1 / others) / 12)) if others else np.inf

    def excess_errors(self) -> Floats:
        """The batch model's squared error on each label, less that of even odds for every class."""
        given = self.batch[np.arange(len(self.y)), self.y]
        return np.asarray(np.square(self.batch).sum(axis=1) - 2 * given + 1 / self.batch.shape[1])

    def without_a_suspect(self) -> Iterator["Evidence"]:
        """Less the subject that adds most to the mean error; and less the one with most runs."""
        names, whose = np.unique(self.subjects, return_inverse=True)
        errors = self.excess_errors()
        worst = np.bincount(whose, errors - errors.mean()).argmax()
        busiest = np.bincount(whose[np.unique(self.runs, return_index=True)[1]]).argmax()
        return (self.take(self.subjects != names[suspect]) for suspect in {worst, busiest})


def is_good(evidence: Evidence) -> bool:
    """Whether the batch model ranks better than chance, beyond doubt."""
    return evidence.above_chance() > SURE * evidence.standard_error()


def has_failed(evidence: Evidence) -> bool:
    """Whether the batch model ranks worse than chance, and that or its error is beyond doubt.

    Where one outcome is rare, a ranking takes long to judge. The Brier score shows far sooner that
    the model does worse than even odds for every class would.
    """
    if not (ranking := evidence.above_chance()) < 0:
        return False
    by_run = np.bincount(np.unique(evidence.runs, return_inverse=True)[1], evidence.excess_errors())
    return bool(
        ranking < -SURE * evidence.standard_error() or by_run.sum() > SURE * np.linalg.norm(by_run)
    )


def has_turned(before: Evidence, after: Evidence, errors: float) -> bool:
    """Whether the batch model's AUC has fallen by this many standard errors, to below chance.

    A fall from 0.9 to 0.1 is twice as far as 0.1 is from chance, so it shows in far fewer runs.
    """
    if not (ranking := after.above_chance()) < 0:
        return False
    error = np.hypot(before.standard_error(), after.standard_error())
    return bool(before.above_chance() - ranking > errors * error)


def auc_gains(evidence: Evidence, online: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """What `online` at each weight adds to the batch model's AUC, and its standard error.

    The error is DeLong's. With more than two classes, each one's probability is ranked against all
    the others'.
    """
    _, whose, counts = np.unique(evidence.subjects, return_inverse=True, return_counts=True)
    shares = np.minimum(1, MOST_SHARE * np.median(counts) / counts)[whose]
    classes = np.arange(int(evidence.batch.shape[1] == 2), evidence.batch.shape[1])
    happened = (evidence.y[:, None] == classes).ravel()
    shares = shares.repeat(len(classes))
    shares /= np.where(happened, shares @ happened, shares @ ~happened)
    runs = np.unique(evidence.runs, return_inverse=True)[1].repeat(len(classes))
    batch, online = evidence.batch[:, classes].ravel(), online[:, classes].ravel()
    alone = _placements(batch, happened, shares)
    found = []
    for weight in weights:
        better = _placements(batch + weight * (online - batch), happened, shares) - alone
        gain = shares @ better / 2
        found.append((gain, np.linalg.norm(np.bincount(runs, shares * (better - gain)))))
    gains, errors = np.array(found).T
    return gains, errors


def _placements(scores: Floats, happened: Floats, shares: Floats) -> Floats:
    """For each score, the share of the other outcome's scores that it is on the right side of."""
    ranks = np.unique(scores, return_inverse=True)[1]
    negatives, positives = (np.bincount(ranks, shares * own) for own in (1 - happened, happened))
    below, above = negatives.cumsum() - negatives / 2, 1 - positives.cumsum() + positives / 2
    return np.asarray(np.where(happened, below[ranks], above[ranks]))
