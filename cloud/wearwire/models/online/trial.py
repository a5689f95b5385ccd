"""How much weight OS-ELM has earned beside a batch model.

Its own record is no proof. A subject's label a moment ago predicts the next one, so a learner that
merely remembers who is ill looks excellent, and fails on each new patient and at each onset. The
trial therefore cross-fits. Labels go to one of two folds, a subject's run of equal labels always
to the same one, and each is scored by an OS-ELM that has learned only the other fold. OS-ELM
gains weight when those scores, and its own, both improve on the batch model's ranking. It also
takes over from a batch model that ranks worse than chance.
"""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wearwire.estimators.ridge_sums import Codes
from wearwire.features.inputs import Floats, Indices
from wearwire.models.online.evidence import (
    LIKELY,
    SURE,
    Evidence,
    auc_gains,
    has_failed,
    has_turned,
    is_good,
)
from wearwire.models.online.read_out import ReadOut
from wearwire.models.online.waiting import Waiting

Calibrate = Callable[[Floats], Floats]

WEIGHTS = np.array([0.25, 0.5, 0.75, 1.0])
# The standard errors by which a mix must beat the batch model's AUC, to gain weight and to keep it.
TO_GAIN, TO_KEEP = SURE, 1.0
FEWEST_RUNS = 10
# The batch model is compared with its own past until this many runs of each outcome follow a drift.
RUNS_AFTER_DRIFT = 30
# The evidence is the latest labels, thinned to about this many from a run of the usual length.
EVIDENCE_ROWS, ROWS_A_RUN = 4096, 8
# The folds learn this many labels, one in two of the next as many, and so on to one in eight.
UNTHINNED_LABELS, MOST_THINNING = 8192, 8
# The folds serve nobody, so their read-outs may lag this many times as far as OS-ELM's.
FOLD_PATIENCE = 4
# The batch model is checked for failure on this many of the latest.
RECENT_ROWS = (32, 64, 256, 1024)
FEWEST_WAITING, MOST_WAITING, MOST_SUBJECTS = 16, 256, 100_000


class Trial:
    """`weight` is OS-ELM's share of the served risk.

    Once a batch model that did well has failed, `failed_for` is about how many labels ago.
    """

    def __init__(self, weight: float = 0.0) -> None:
        self.weight, self.failed_for, self._was_good = weight, 0, False
        self._evidence: Evidence | None = None
        self._before_drift: Evidence | None = None
        self._runs: dict[int, tuple[int, int, int]] = {}
        self._labels = self._run_count = self._unreviewed = self._began = 0
        self._random, self._waiting = np.random.default_rng(0), Waiting()
        self._folds: list[ReadOut] = []

    def observe(self, *examples: NDArray[Any], calibrate: Calibrate) -> None:
        """Take the activations, labels, subjects, and batch and online scores of some examples."""
        H, y, subjects, batch, online = examples
        tried = self._labels - self._began
        places = np.arange(self._labels, self._labels + len(y))
        runs, folds = self._assign(y, subjects)
        thinning = min(1 + tried // UNTHINNED_LABELS, MOST_THINNING)
        # At random, since subjects that take turns would fall in step with every nth row.
        lots = self._random.random(len(y))
        rows = np.flatnonzero(lots * thinning < 1)
        columns = H, folds, lots, y, subjects, runs, places, batch, online
        self._waiting.add(*(column[rows] for column in columns))
        self._review(calibrate, min(max(tried // 8, FEWEST_WAITING), MOST_WAITING))

    def restart(self, calibrate: Calibrate) -> None:
        """Try an OS-ELM that starts afresh. What is known of the batch model still holds."""
        self._review(calibrate, 1)
        self._folds, self._began, self._unreviewed = [], self._labels, 0
        if self._evidence is not None:
            self._evidence.cross_fitted[:] = np.nan

    def note_drift(self, labels_ago: int) -> None:
        """The error began to rise about then, so judge the batch model on what has come since."""
        self.failed_for, self._was_good = 0, False
        if self._evidence is not None:
            since = self._evidence.places >= self._labels - labels_ago
            self._before_drift = self._evidence.take(~since)
            self._evidence = self._evidence.take(since)

    def _assign(self, y: Codes, subjects: Indices) -> tuple[Indices, Indices]:
        """Each label's run and fold. An episode shares its fold with the calm before it."""
        if len(self._runs) > MOST_SUBJECTS:
            self._runs.clear()
        # Rows that repeat the one before need no look of their own.
        differs = np.ones(len(y), bool)
        differs[1:] = (y[1:] != y[:-1]) | (subjects[1:] != subjects[:-1])
        runs, turns = [], []
        for label, subject in zip(y[differs].tolist(), subjects[differs].tolist(), strict=True):
            last, run, turn = self._runs.get(subject) or (-1, 0, 2 * (len(self._runs) % 2) - 1)
            if label != last:
                self._run_count += 1
                self._runs[subject] = _, run, turn = label, self._run_count, turn + 1
            runs.append(run)
            turns.append(turn)
        self._labels += len(y)
        like = differs.cumsum() - 1
        return np.array(runs)[like], (np.array(turns) // 2 % 2)[like]

    def _review(self, calibrate: Calibrate, fewest: int) -> None:
        if not (waiting := self._waiting.take(fewest)):
            return
        H, folds, lots, y, subjects, runs, places, batch, online = waiting
        scores = calibrate(online), calibrate(self._cross_fit(H, y, folds, batch.shape[1]))
        new = Evidence(y, subjects, runs, places, batch, *scores)
        new = new.take(lots * (self._labels // (self._run_count * ROWS_A_RUN)) < 1)
        self._unreviewed += len(new.y)
        if self._evidence is not None:
            new = self._evidence.then(new)
        self._evidence = new.take(slice(-EVIDENCE_ROWS, None))
        self._weigh(self._evidence)

    def _cross_fit(self, H: Floats, y: Codes, folds: Indices, classes: int) -> Floats:
        """Score each example by the other fold, and learn it in its own. NaN for too few labels."""
        shape = classes, H.shape[1], H.shape[1]
        self._folds = self._folds or [
            ReadOut(np.zeros(shape), H.dtype, FOLD_PATIENCE) for _ in range(2)
        ]
        proba = np.full((len(y), classes), np.nan)
        for fold, read_out in enumerate(self._folds):
            if (rows := folds != fold).any() and np.count_nonzero(read_out.counts) > 1:
                proba[rows] = read_out.proba(H[rows])
            read_out.add(H, np.where(rows, -1, y))
        return proba

    def _weigh(self, evidence: Evidence) -> None:
        for rows in RECENT_ROWS:
            before, recent = evidence.take(slice(-rows)), evidence.take(slice(-rows, None))
            if has_failed(recent) and all(
                has_failed(rest) or has_turned(before, rest, SURE)
                for rest in self._without_a_suspect(recent)
            ):
                self.weight = 1.0
                if self._was_good or is_good(before):
                    self.failed_for = self._labels - int(recent.places[0])
                return
        self._was_good = self._was_good or is_good(evidence)
        if self.weight < 1 and len(evidence.y) > 1 and self._turned(evidence):
            self.weight = 1.0
            return
        if self._before_drift is not None and min(evidence.run_counts()) >= RUNS_AFTER_DRIFT:
            self._before_drift = None
        scored = ~np.isnan(evidence.online[:, 0] + evidence.cross_fitted[:, 0])
        if self._unreviewed < np.count_nonzero(scored) // 4:
            return
        # A batch model that was dropped gets no weight back while it ranks worse than chance.
        dropped = self.weight == 1 and evidence.above_chance() < 0
        if not dropped and min((tried := evidence.take(scored)).run_counts()) >= FEWEST_RUNS:
            self.weight, self._unreviewed = self._proven(tried), 0

    def _turned(self, evidence: Evidence) -> bool:
        """Whether the batch model's AUC has fallen to below chance, at a drift or anywhere."""
        earlier = self._before_drift
        before, after = (evidence if earlier is None else earlier.then(evidence)).split_at_rise()
        # Luck would often clear the lower bar, were it tried at every point and for ever.
        if earlier is not None and self._fell(earlier, evidence, LIKELY):
            return True
        if (fell := self._fell(before, after, SURE)) and earlier is None:
            self.failed_for = self._labels - int(after.places[0])
        return fell

    def _fell(self, before: Evidence, after: Evidence, errors: float) -> bool:
        return has_turned(before, after, errors) and all(
            has_turned(before, rest, LIKELY) for rest in self._without_a_suspect(after)
        )

    def _without_a_suspect(self, evidence: Evidence) -> Iterable[Evidence]:
        """What must agree with the whole, so that no one subject of several decides."""
        return evidence.without_a_suspect() if len(self._runs) > 1 else ()

    def _proven(self, evidence: Evidence) -> float:
        needed = np.where(more := self.weight < WEIGHTS, TO_GAIN, TO_KEEP)
        gains, errors = auc_gains(evidence, evidence.cross_fitted, WEIGHTS)
        if (proven := gains > needed * errors).any():
            # Late labels leave OS-ELM further behind than the folds, which score when labels come.
            own, errors = auc_gains(evidence, evidence.online, WEIGHTS)
            proven &= own > needed * errors
        for rest in self._without_a_suspect(evidence) if (proven & more).any() else ():
            if min(rest.run_counts()) < FEWEST_RUNS:
                return self.weight
            others, errors = auc_gains(rest, rest.cross_fitted, WEIGHTS)
            proven &= ~more | (others > LIKELY * errors)
        return float(WEIGHTS[np.where(proven, gains, 0).argmax()]) if proven.any() else 0.0
