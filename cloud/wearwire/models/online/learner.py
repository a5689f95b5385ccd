"""One stream's online model: it scores each reading, and only then learns its label."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from wearwire.estimators import ridge_sums
from wearwire.estimators.ridge_sums import ALPHA, Codes
from wearwire.features.inputs import Floats
from wearwire.inference.elm import BLOCK_ROWS, activations, probabilities, width
from wearwire.inference.threads import one_thread
from wearwire.models.online.drift import ERROR, INPUTS, DriftMonitor
from wearwire.models.online.feature_map import FeatureMap
from wearwire.models.online.served_risk import ServedRisk, errors
from wearwire.models.online.sums import Sums
from wearwire.wire.errors import DataError
from wearwire.wire.limits import MAX_CLASSES

# The model is solved again whenever it has seen this share more labels, within a call too.
GROWTH = 1 / 8
# After the error has moved, old labels mislead: keep about those since the move. After the inputs
# have moved, old labels still hold, and it is the scaler that is out of date.
KEPT_BLOCKS = 8
KEPT_AFTER_INPUTS = 20_000
MOST_KEPT = 200_000


class Scores(NamedTuple):
    """Probabilities, (rows, classes). NaN where there was nothing yet to score with."""

    online: Floats
    served: Floats


class Learner:
    """OS-ELM under one basis, its blend with a batch model, and the watch for drift.

    Labels are codes into `classes`, and -1 is none. A batch model's probabilities are in the same
    order, may lack the classes that were added later, and are NaN for a row that it did not score.
    """

    _sums: Floats
    _saved: Floats
    _coef: Floats | None

    def __init__(
        self,
        basis: FeatureMap,
        classes: Sequence[str],
        positive: int | None,
        sums: Sums | None = None,
        record: Mapping[str, Any] | None = None,
    ) -> None:
        self.basis, self.classes, self.positive = basis, tuple(classes), positive
        record = record or {}
        self._blend = ServedRisk(record.get("blend"))
        self._inputs = DriftMonitor(INPUTS, **record.get("inputs", {}))
        self._error = DriftMonitor(ERROR, **record.get("error", {}))
        self._drift: str | None = None
        self._scored = self._observed = 0
        self.rebase(sums or Sums())

    @property
    def learned(self) -> int:
        return round(ridge_sums.count(self._sums))

    def add_class(self, name: str) -> int:
        """The class's code. A new one is added, unless the stream is one class against the rest."""
        if self.positive is not None:
            return self.positive if name == self.classes[self.positive] else 1 - self.positive
        if name not in self.classes:
            if len(self.classes) >= MAX_CLASSES:
                raise DataError(f"a label has at most {MAX_CLASSES} classes")
            self.classes += (name,)
            one_more = ((0, 1), (0, 0), (0, 0))
            self._sums, self._saved = np.pad(self._sums, one_more), np.pad(self._saved, one_more)
            self._coef, self._blend = None, ServedRisk()
        return self.classes.index(name)

    @one_thread
    def predict(self, X: Floats, batch_proba: Floats | None = None) -> Scores:
        """The scores that `step` would start with. Nothing is learned or recorded."""
        online = self._online(activations(self.basis.prepare(X), self.basis.layers))
        return Scores(online, self._blend.serve(self._widened(batch_proba, len(X)), online))

    @one_thread
    def step(self, X: Floats, y: Codes, batch_proba: Floats | None = None) -> Scores:
        """Score the examples and learn those with a label. No score has seen its own label."""
        batch = self._widened(batch_proba, len(X))
        online, served = np.empty_like(batch), np.empty_like(batch)
        start = 0
        while start < len(X):
            labelled = np.flatnonzero(y[start : start + BLOCK_ROWS] >= 0)
            allowed = max(1, int(self.learned * GROWTH))
            size = int(labelled[allowed - 1]) + 1 if len(labelled) >= allowed else BLOCK_ROWS
            part, start = slice(start, start + size), start + size
            scaled = self.basis.prepare(X[part])
            H = activations(scaled, self.basis.layers)
            online[part] = self._online(H)
            served[part] = self._serve_and_judge(batch[part], online[part], y[part])
            self._scored += len(H)
            if self._inputs.update(np.concatenate([scaled, np.abs(scaled)], axis=1)):
                self._drift = self._drift or "inputs"
            if len(labelled):
                self._add(H, y[part], 1)
        return Scores(online, served)

    @one_thread
    def learn(self, X: Floats, y: Codes, sign: int = 1) -> None:
        """Learn labels that came late, or with sign=-1 take back labels that were learned."""
        labelled = np.flatnonzero(y >= 0)
        for start in range(0, len(labelled), BLOCK_ROWS):
            rows = labelled[start : start + BLOCK_ROWS]
            scaled = self.basis.prepare(X[rows])
            self._add(activations(scaled, self.basis.layers), y[rows], sign)

    def observe(self, y: Codes, batch_proba: Floats | None, online_proba: Floats | None) -> None:
        """Enter late labels in the record, against the predictions that were first made.

        Leave out predictions made before the last drift: they are no longer this model's.
        """
        batch, online = self._widened(batch_proba, len(y)), self._widened(online_proba, len(y))
        self._serve_and_judge(batch, online, y)

    def unsaved(self) -> Sums:
        """What this process has learned since `rebase`."""
        return Sums.of(self.classes, self._sums - self._saved)

    def rebase(self, total: Sums) -> None:
        """Adopt all workers' sums, which by now include `unsaved`. They may bring new classes."""
        size = width(self.basis.layers)
        self._sums = self._saved = np.zeros((len(self.classes), size, size))
        for name in total.triangles:
            code = self.add_class(name)
            self._sums[code] += total.matrix(name)
        self._saved = self._sums.copy()
        self._coef = None

    def record(self) -> dict[str, Any]:
        """What a successor needs besides the sums, as JSON values. It holds under a new basis."""
        return {
            "blend": self._blend.record(),
            "error": self._error.record(),
            # The inputs' reference is on this basis's scale, and would be large.
            "inputs": {"block": self._inputs.block},
        }

    def forget_batch_record(self) -> None:
        """Another batch model is being served, of which the record says nothing."""
        self._blend.forget_batch()

    def drift(self) -> str | None:
        """The cause, "inputs" or "error", once for each detection."""
        cause, self._drift = self._drift, None
        return cause

    def rows_to_keep(self, cause: str) -> int:
        """After a drift: how many examples to fit a new basis on and learn again.

        They count back from the latest example that has a label. Those after it are kept as well.
        """
        if cause == "inputs":
            return min(max(KEPT_AFTER_INPUTS, KEPT_BLOCKS * self._inputs.block), MOST_KEPT)
        rows_per_label = max(self._scored / max(self._observed, 1), 1.0)
        return min(int(KEPT_BLOCKS * self._error.detected_at * rows_per_label), MOST_KEPT)

    def threshold_for(self, sensitivity: float, positive: int | None = None) -> float | None:
        """The served risk that this share of recent positives reached. None while they are few.

        `positive` picks one of two classes for a stream that did not declare one.
        """
        positive = self.positive if positive is None else positive
        if positive is None or len(self.classes) != 2:
            return None
        return self._blend.outcomes.threshold_for(sensitivity, positive)

    def _widened(self, proba: Floats | None, rows: int) -> Floats:
        wide = np.full((rows, len(self.classes)), np.nan)
        if proba is not None:
            wide[:, : proba.shape[1]] = proba
            wide[:, proba.shape[1] :] = 0.0 * proba[:, :1]
        return wide

    def _online(self, H: Floats) -> Floats:
        if self.learned <= 0:
            return self._widened(None, len(H))
        if self._coef is None:
            self._coef, _ = ridge_sums.solve(self._sums, ALPHA)
        return probabilities(H @ self._coef, self.learned)

    def _add(self, H: Floats, y: Codes, sign: int) -> None:
        ridge_sums.add_rows(self._sums, H, y, sign=sign)
        self._coef = None

    def _serve_and_judge(self, batch: Floats, online: Floats, y: Codes) -> Floats:
        served = self._blend.serve(batch, online, y)
        brier = np.square(errors(y, served)).sum(axis=1) / 2
        brier = brier[(y >= 0) & ~np.isnan(brier)]
        self._observed += len(brier)
        if self._error.update(brier[:, None]):
            self._drift, self._blend = "error", ServedRisk.after_drift()
        return served
