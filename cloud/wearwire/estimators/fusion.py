"""The ensemble's reduce: a weight for each expert, learned on rows that it did not see."""

import numpy as np

from wearwire.estimators.margins import fit_link
from wearwire.estimators.smooth_svm import solve
from wearwire.features.inputs import Floats, Indices
from wearwire.inference.steps import Softmax

FUSIONS = ("svm", "product")
# The fuser's nu, times its rows. Experts agree closely, so this much ridge hardly shrinks their
# mean, while it keeps the differences between their weights from following noise.
FUSER_NU = 20.0


def fuse(scores: Floats, homes: Indices, signs: Floats, fusion: str) -> tuple[Floats, Softmax]:
    """Weights (experts, columns), and the link from the weighted sum to probabilities.

    `scores` is (experts, rows, columns), and is overwritten. `homes` holds each row's partition.
    The expert that was trained on a row is not asked about it: the others' mean stands in.
    """
    experts, rows = len(scores), np.arange(len(homes))
    if experts == 1:
        return np.ones((1, signs.shape[1])), fit_link(scores[0], signs)
    scores[homes, rows] = (scores.sum(axis=0) - scores[homes, rows]) / (experts - 1)
    weights = (_linear_svm if fusion == "svm" else _product)(scores, homes, signs)
    return weights, fit_link(np.einsum("erc,ec->rc", scores, weights), signs)


def _linear_svm(scores: Floats, homes: Indices, signs: Floats) -> Floats:
    weights = np.empty((len(scores), signs.shape[1]))
    for column in range(signs.shape[1]):
        centred = scores[:, :, column] - scores[:, :, column].mean(axis=1, keepdims=True)
        unit = max(float(centred.std()), 1e-9)
        E = np.vstack([centred / unit, np.full(len(homes), -10.0)]).T
        z, _ = solve(E, signs[:, [column]], FUSER_NU / len(homes), np.inf, 1e-8)
        weights[:, column] = z[:-1, 0] / unit
    return weights


def _product(scores: Floats, homes: Indices, signs: Floats) -> Floats:
    """A product of Platt's probabilities has the sum of their log-odds, so it is a weighted sum.

    Nothing needs clipping in that form. The product counts the prior and the evidence once for each
    expert, which the last link undoes.
    """
    slopes = [
        fit_link(margins[others], signs[others]).slope if (others := homes != expert).any() else 1.0
        for expert, margins in enumerate(scores)
    ]
    return np.repeat(np.array(slopes)[:, None], signs.shape[1], axis=1)
