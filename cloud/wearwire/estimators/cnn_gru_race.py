"""Candidates train side by side, and those that trail early on are stopped."""

import math
from collections.abc import Sequence

import numpy as np

from wearwire.estimators.cnn_gru_lesson import Candidate, Indices, Lesson, Plan, Reader
from wearwire.estimators.cnn_gru_network import (
    Floats,
    Weights,
    draw_weights,
    probabilities,
    stack_weights,
    voters,
)
from wearwire.estimators.trials import misranked

# While tuning, a fold trains on at most this many rows, and is tested on at most as many.
TUNING_ROWS = 8192
# After this share of the steps, only the leader of each group of this size goes on.
CUT_AFTER, GROUP = 0.15, 4
# Rows scored at once, by all networks together: more would fall out of the processor's cache.
_CHUNK = 512


class Heat:
    """The folds' lessons and test rows, and the plan that all candidates follow."""

    def __init__(
        self, X: Floats, codes: Indices, lessons: list[Lesson], tests: list[Indices], plan: Plan
    ) -> None:
        rng = np.random.default_rng(plan.seed)
        self.X, self.codes, self.lessons, self.plan = X, codes, lessons, plan
        self.classes = lessons[0].truth.shape[1]
        self.tests = [
            rng.choice(test, TUNING_ROWS, False) if len(test) > TUNING_ROWS else test
            for test in tests
        ]

    def race(self, candidates: Sequence[Candidate]) -> dict[int, list[Weights]]:
        """For each candidate that finished, by its place in the list: its network on each fold."""
        from wearwire.estimators.cnn_gru_training import train

        shape, plan = self.lessons[0].x.shape[1:], self.plan
        drawn = [
            draw_weights(shape, c.filters, c.hidden, self.classes, plan.seed) for c in candidates
        ]
        cut = math.ceil(plan.steps * CUT_AFTER)
        networks = train([drawn] * len(self.lessons), self.lessons, candidates, plan, range(cut))
        ahead = [0]
        if len(candidates) > 1:
            truth = np.eye(self.classes, dtype=bool)[self.codes[np.concatenate(self.tests)]]
            folds = np.repeat(np.arange(len(self.tests)), [len(test) for test in self.tests])
            losses = [misranked(p, truth, folds) for p in self._tested(networks, candidates)]
            # A fast learner leads early and may overfit later, so each races its like.
            by_rate = np.argsort([c.learning_rate for c in candidates], kind="stable")
            groups = np.array_split(by_rate, math.ceil(len(candidates) / GROUP))
            ahead = [min(group.tolist(), key=losses.__getitem__) for group in groups]
        networks = [[row[place] for place in ahead] for row in networks]
        field = [candidates[place] for place in ahead]
        networks = train(networks, self.lessons, field, plan, range(cut, plan.steps))
        return {place: [row[rank] for row in networks] for rank, place in enumerate(ahead)}

    def out_of_fold(self, candidate: Candidate, networks: list[Weights]) -> Floats:
        proba = np.full((len(self.X), self.classes), np.nan)
        proba[np.concatenate(self.tests)] = self._tested([[n] for n in networks], [candidate])[0]
        return proba

    def _tested(self, networks: list[list[Weights]], candidates: Sequence[Candidate]) -> Floats:
        """(candidates, test rows of all folds, classes)."""
        parts, filters = [], [candidate.filters for candidate in candidates]
        for lesson, row, test in zip(self.lessons, networks, self.tests, strict=True):
            weights, bias = map(np.array, zip(*(lesson.skip(c.C) for c in candidates), strict=True))
            skip = weights, bias + lesson.shift
            parts.append(predict(stack_weights(row), filters, lesson.reader, skip, self.X[test]))
        return np.concatenate(parts, axis=1)


def predict(
    stacked: Weights, filters: list[int], reader: Reader, skip: tuple[Floats, Floats], X: Floats
) -> Floats:
    """(networks, rows, classes), computed in the weights' precision."""
    skip_weights, skip_bias = skip
    shares = voters(reader.columns.shape, filters)
    proba = np.empty((len(filters), len(X), skip_bias.shape[1]))
    size = max(_CHUNK // len(filters), 64)
    for start in range(0, len(X), size):
        rows = X[start : start + size]
        x = reader.read(rows).astype(stacked["kernel"].dtype, copy=False)
        logits = skip_weights @ rows.T + skip_bias[..., None]
        proba[:, start : start + size] = probabilities(stacked, shares, x, logits).swapaxes(1, 2)
    return proba
