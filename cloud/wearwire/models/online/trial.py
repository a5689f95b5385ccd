"""How much weight OS-ELM has earned beside a batch model.

Its own record is no proof. A subject's label a moment ago predicts the next one, so a learner that
merely remembers who is ill looks excellent, and fails on each new patient and at each onset. The
trial therefore cross-fits. Labels go to one of two folds, a subject's run of equal labels always
to the same one, and each is scored by an OS-ELM that has learned only the other fold. OS-ELM
gains weight when those scores, and its own, both improve on the batch model's ranking. It also
takes over from a batch model that ranks worse than chance.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wearwire.estimators import ridge_sums
from wearwire.estimators.ridge_sums import ALPHA, Codes
from wearwire.features.inputs import Floats, Indices
from wearwire.inference.auc import auc
from wearwire.inference.elm import probabilities

Calibrate = Callable[[Floats], Floats]

WEIGHTS = (0.25, 0.5, 0.75, 1.0)
# The standard errors by which a mix must beat the batch model's AUC, to gain weight and to keep it.
TO_GAIN, TO_KEEP = 3.0, 1.0
FEWEST_RUNS = 10
# The evidence is the latest labels, thinned to about this many from a run of the usual length.
EVIDENCE_ROWS, ROWS_A_RUN = 4096, 8
# The batch model is checked for failure on this many of the latest.
RECENT_ROWS = (32, 64, 256, 1024)
# No subject counts for more than this many times the median one.
MOST_SHARE = 2
FEWEST_WAITING, MOST_WAITING, MOST_SUBJECTS = 16, 512, 100_000


class Evidence(NamedTuple):
    """Labels, with each model's probabilities. `runs` names each one's run of equal labels."""

    y: Codes
    batch: Floats
    online: Floats
    cross_fitted: Floats
    subjects: Indices
    runs: Indices

    def last(self, rows: int) -> "Evidence":
        return Evidence._make(array[-rows:] for array in self)

    def run_counts(self) -> tuple[int, int]:
        """The runs of the commonest class, and of the others."""
        counts = np.bincount(self.y[np.unique(self.runs, return_index=True)[1]], minlength=1)
        return int(counts.max()), int(counts.sum() - counts.max())


class Trial:
    """`weight` is OS-ELM's share of the served risk. Only that outlives a feature map.

    Once a batch model that did well has failed, `failed_for` is about how many labels ago.
    """

    def __init__(self, weight: float = 0.0) -> None:
        self.weight, self.failed_for = weight, 0
        self._evidence: Evidence | None = None
        self._runs: dict[int, tuple[int, int, int]] = {}
        self._rows = self._run_count = self._unreviewed = 0
        self._folds: Floats | None = None
        self._waiting: list[list[NDArray[Any]]] = []
        self._room = FEWEST_WAITING

    def observe(self, *examples: NDArray[Any], calibrate: Calibrate) -> None:
        """Take the activations, labels, subjects, and batch and online scores of some examples."""
        while len(examples[0]):
            self._waiting.append(part := [array[: self._room] for array in examples])
            examples = tuple(array[self._room :] for array in examples)
            self._room -= len(part[0])
            if not self._room:
                waiting, self._waiting = zip(*self._waiting, strict=True), []
                H, y, subjects, batch, online = map(np.concatenate, waiting)
                runs, folds = self._assign(y, subjects)
                scores = calibrate(online), calibrate(self._cross_fit(H, y, folds, batch.shape[1]))
                self._weigh(Evidence(y, batch, *scores, subjects, runs))

    def _cross_fit(self, H: Floats, y: Codes, folds: Indices, classes: int) -> Floats:
        """Score each example by the other fold, and learn it in its own. NaN for too few labels."""
        if self._folds is None:
            self._folds = np.zeros((2, classes, H.shape[1], H.shape[1]))
        proba = np.full((len(y), classes), np.nan)
        for fold, sums in enumerate(self._folds):
            if (rows := folds != fold).any() and np.count_nonzero(sums[:, 0, 0]) > 1:
                scores = H @ ridge_sums.solve(sums, ALPHA)[0]
                proba[rows] = probabilities(scores[rows], round(ridge_sums.count(sums)))
            ridge_sums.add_rows(sums, H, np.where(rows, -1, y))
        self._room = min(max(self._rows // 8, FEWEST_WAITING), MOST_WAITING)
        return proba

    def _assign(self, y: Codes, subjects: Indices) -> tuple[Indices, Indices]:
        """Each label's run and fold. An episode shares its fold with the calm before it."""
        if len(self._runs) > MOST_SUBJECTS:
            self._runs.clear()
        found = []
        for label, subject in zip(y.tolist(), subjects.tolist(), strict=True):
            last, run, turn = self._runs.get(subject) or (-1, 0, 2 * (len(self._runs) % 2) - 1)
            if label != last:
                self._run_count += 1
                self._runs[subject] = _, run, turn = label, self._run_count, turn + 1
            found.append((run, turn // 2 % 2))
        self._rows += len(y)
        runs, folds = np.array(found).T
        return runs, folds

    def _weigh(self, new: Evidence) -> None:
        step = max(1, self._rows // (self._run_count * ROWS_A_RUN))
        # At random, since subjects that take turns would fall in step with every nth row.
        kept = np.random.default_rng(self._rows).random(len(new.y)) * step < 1
        kept &= ~np.isnan(new.online[:, 0] + new.cross_fitted[:, 0])
        new = Evidence._make(array[kept] for array in new)
        self._unreviewed += len(new.y)
        if self._evidence is not None:
            new = Evidence._make(map(np.concatenate, zip(self._evidence, new, strict=True)))
        self._evidence = evidence = new.last(EVIDENCE_ROWS)
        if failed := next((n for n in RECENT_ROWS if _has_failed(evidence.last(n))), 0):
            before = Evidence._make(array[:-failed] for array in evidence)
            self.weight, self.failed_for = 1.0, failed * step * (_off_chance(before) > TO_GAIN)
        elif self._unreviewed >= len(evidence.y) // 4 and min(evidence.run_counts()) >= FEWEST_RUNS:
            self.weight, self._unreviewed = self._proven(evidence), 0

    def _proven(self, evidence: Evidence) -> float:
        needed = np.where(np.array(WEIGHTS) > self.weight, TO_GAIN, TO_KEEP)
        gains, errors = auc_gains(evidence, evidence.cross_fitted)
        if (proven := gains > needed * errors).any():
            # Late labels leave OS-ELM further behind than the folds, which score when labels come.
            own, errors = auc_gains(evidence, evidence.online)
            proven &= own > needed * errors
        return WEIGHTS[np.where(proven, gains, 0).argmax()] if proven.any() else 0.0


def _has_failed(evidence: Evidence) -> bool:
    """Whether the batch model ranks worse than chance, and that or its error is beyond doubt.

    Where one outcome is rare, a ranking takes long to judge. The Brier score shows far sooner that
    the model does worse than even odds for every class would.
    """
    if (ranking := _off_chance(evidence)) >= 0:
        return False
    batch, classes = evidence.batch, evidence.batch.shape[1]
    excess = np.square(batch).sum(axis=1) - 2 * batch[np.arange(len(batch)), evidence.y]
    by_run = np.bincount(np.unique(evidence.runs, return_inverse=True)[1], excess + 1 / classes)
    return bool(ranking < -TO_GAIN or by_run.sum() > TO_GAIN * np.linalg.norm(by_run))


def _off_chance(evidence: Evidence) -> float:
    """How far the batch model's AUC is above 0.5, in the standard errors of so many runs."""
    common, others = evidence.run_counts()
    if not others:
        return 0.0
    classes = np.unique(evidence.y)[-1:] if evidence.batch.shape[1] == 2 else np.unique(evidence.y)
    area = np.mean([auc(evidence.y == c, evidence.batch[:, c]) for c in classes])
    return float((area - 0.5) / np.sqrt((1 / common + 1 / others) / 12))


def auc_gains(evidence: Evidence, online: Floats) -> tuple[Floats, Floats]:
    """What `online` at each of `WEIGHTS` adds to the batch model's AUC, and its standard error.

    The error is DeLong's, with each run of labels as one observation. With more than two classes,
    each one's probability is ranked against all the others'.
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
    for weight in WEIGHTS:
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
