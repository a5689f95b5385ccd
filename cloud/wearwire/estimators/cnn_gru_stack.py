"""Candidates train side by side, and those that trail early on are stopped."""

import math
from collections.abc import Sequence

import numpy as np

from wearwire.estimators.cnn_gru_fold import NetworkSettings, TrainingFold, TrainingPlan
from wearwire.estimators.cnn_gru_weights import draw_weights
from wearwire.estimators.trials import auc_loss
from wearwire.features.inputs import Floats, Indices
from wearwire.inference.cnn_gru import Weights

# While tuning, a fold trains on at most this many rows, and is tested on at most as many.
TUNING_ROWS = 8192
# After this share of the steps, only the best of each group of this size goes on.
CUT_AFTER, GROUP = 0.15, 4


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

    def train(self, candidates: Sequence[NetworkSettings]) -> dict[int, list[Weights]]:
        """For each candidate that finished, by its place in the list: its network on each fold."""
        from wearwire.estimators.cnn_gru_training import train

        shape, plan = self.folds[0].x.shape[1:], self.plan
        signals = 0 if self.folds[0].signals is None else self.folds[0].signals.shape[-1]
        drawn = [
            draw_weights(shape, c.filters, c.hidden, self.classes, plan.seed, signals)
            for c in candidates
        ]
        cut = math.ceil(plan.steps * CUT_AFTER)
        networks = train([drawn] * len(self.folds), self.folds, candidates, plan, range(cut))
        ahead = [0]
        if len(candidates) > 1:
            truth = np.eye(self.classes, dtype=bool)[self.codes[np.concatenate(self.tests)]]
            fold_of = np.repeat(np.arange(len(self.tests)), [len(test) for test in self.tests])
            losses = [auc_loss(p, truth, fold_of) for p in self._tested(networks, candidates)]
            # A fast learner leads early and may overfit later, so only like rates are compared.
            by_rate = np.argsort([c.learning_rate for c in candidates], kind="stable")
            groups = np.array_split(by_rate, math.ceil(len(candidates) / GROUP))
            ahead = [min(group.tolist(), key=losses.__getitem__) for group in groups]
        networks = [[row[place] for place in ahead] for row in networks]
        survivors = [candidates[place] for place in ahead]
        networks = train(networks, self.folds, survivors, plan, range(cut, plan.steps))
        return {place: [row[rank] for row in networks] for rank, place in enumerate(ahead)}

    def out_of_fold(self, candidate: NetworkSettings, networks: list[Weights]) -> Floats:
        proba = np.full((len(self.X), self.classes), np.nan)
        proba[np.concatenate(self.tests)] = self._tested([[n] for n in networks], [candidate])[0]
        return proba

    def _tested(
        self, networks: list[list[Weights]], candidates: Sequence[NetworkSettings]
    ) -> Floats:
        """(candidates, test rows of all folds, classes)."""
        folds = zip(self.folds, networks, self.tests, strict=True)
        parts = [fold.predictor(row, candidates).each(self.X[test]) for fold, row, test in folds]
        return np.concatenate(parts, axis=1)
