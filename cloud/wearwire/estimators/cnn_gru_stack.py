"""Candidates train side by side, on all folds at once."""

import math
from collections.abc import Sequence

import numpy as np

from wearwire.estimators.cnn_gru_fold import NetworkSettings, TrainingFold, TrainingPlan
from wearwire.estimators.cnn_gru_weights import draw_weights
from wearwire.features.inputs import Floats, Indices
from wearwire.inference.cnn_gru import Weights

# While tuning, a fold trains on at most this many rows, and is tested on at most as many.
TUNING_ROWS = 8192


class StackTrainer:
    """The folds' training and test rows, and the plan that all candidates follow."""

    def __init__(
        self,
        X: Floats,
        codes: Indices,
        folds: list[TrainingFold],
        tests: list[Indices],
        plan: TrainingPlan,
    ) -> None:
        rng = np.random.default_rng(plan.seed)
        self.X, self.codes, self.folds, self.plan = X, codes, folds, plan
        self.classes = folds[0].truth.shape[1]
        self.tests = [
            rng.choice(test, TUNING_ROWS, False) if len(test) > TUNING_ROWS else test
            for test in tests
        ]

    def train(
        self, candidates: Sequence[NetworkSettings], share: float = 1.0
    ) -> list[list[Weights]]:
        """Each fold's network for each candidate, after this share of the plan's steps."""
        from wearwire.estimators.cnn_gru_training import train

        first, plan = self.folds[0], self.plan._replace(steps=math.ceil(self.plan.steps * share))
        signals = 0 if first.signals is None else first.signals.shape[-1]
        drawn = [
            draw_weights(first.x.shape[1:], c.filters, c.hidden, self.classes, plan.seed, signals)
            for c in candidates
        ]
        return train([drawn] * len(self.folds), self.folds, candidates, plan)

    def out_of_fold(self, candidates: Sequence[NetworkSettings], share: float = 1.0) -> Floats:
        """(candidates, rows, classes), with NaN for a row that was not tested."""
        proba = np.full((len(candidates), len(self.X), self.classes), np.nan)
        trained = self.train(candidates, share)
        for fold, networks, test in zip(self.folds, trained, self.tests, strict=True):
            proba[:, test] = fold.predictor(networks, candidates).each(self.X[test])
        return proba
