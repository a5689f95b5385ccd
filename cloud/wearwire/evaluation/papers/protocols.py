"""The papers' own ways of scoring. Some of them LEAK: they are here to show by how much."""

from dataclasses import dataclass, replace

import numpy as np
from imblearn.over_sampling import SMOTE
from sklearn.model_selection import StratifiedKFold, StratifiedShuffleSplit

from wearwire.evaluation.cross_validation import MethodSpec
from wearwire.evaluation.metrics import Floats, Index, Predictions, measure
from wearwire.models import training
from wearwire.models.dataset import Dataset
from wearwire.models.methods import TrainingTask


@dataclass(frozen=True)
class Protocol:
    """Rows are shuffled whatever their order, into ten folds or one split with `test_share`.

    `tunes_on_test` keeps the setting that scores best on the very rows that are then reported.
    `negative_first` takes sensitivity, specificity and F-score on the healthy class.
    """

    description: str
    test_share: float | None = None
    tunes_on_test: bool = False
    negative_first: bool = False

    def score(
        self, data: Dataset, spec: MethodSpec, seed: int, smote_first: bool = False
    ) -> dict[str, dict[str, float]]:
        """The measures of the "test" part, and of the "training" part of a plain split."""
        if smote_first:
            data = oversampled(data, seed)
        if self.test_share is None:
            splitter = StratifiedKFold(10, shuffle=True, random_state=seed)
        else:
            splitter = StratifiedShuffleSplit(1, test_size=self.test_share, random_state=seed)
        folds = [(np.sort(a), np.sort(b)) for a, b in splitter.split(data.X, data.y)]
        method, budget, settings = spec.method, spec.budget, dict(spec.settings)
        if self.tunes_on_test:
            task = TrainingTask(data, folds, False, budget, seed, settings=settings, method=method)
            proba = training.fit(task).held_out
            return {"test": self._measure(data, proba, np.flatnonzero(~np.isnan(proba[:, 0])))}
        [(own, test)] = folds
        model = training.train(data.take(own), method, budget, seed, settings=settings)
        proba = model.predict_proba(data.X)
        return {
            "test": self._measure(data, proba, test),
            "training": self._measure(data, proba, own),
        }

    def _measure(self, data: Dataset, proba: Floats, rows: Index) -> dict[str, float]:
        y, positive = data.y[rows].astype(np.intp), 0 if self.negative_first else 1
        return measure(Predictions.at(y, proba[rows], positive, None))


def oversampled(data: Dataset, seed: int) -> Dataset:
    """SMOTE on the whole table: test rows become blends of training rows, and the other way."""
    X, y = SMOTE(random_state=seed).fit_resample(data.X, data.y)
    return replace(data, X=X, y=y, rows=np.arange(len(y)), twins=None)
