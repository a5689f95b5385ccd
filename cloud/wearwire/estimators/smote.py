"""SMOTE that makes only valid categories, and copes with very small classes."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state, check_X_y


@dataclass(eq=False, repr=False)
class ValidSMOTE(BaseEstimator):
    """Raise every class to the size of the largest with imbalanced-learn's SMOTE.

    Chawla, Bowyer, Hall and Kegelmeyer 2002, doi:10.1613/jair.953.

    A column with at most `levels` different values is taken for categories, and a made value moves
    to the nearest that its class has. One draw places all of a row's columns between its two
    parents, so yes/no and one-hot columns all come from the nearer parent, and stay a valid whole.
    Named categories must therefore be one-hot, not numbered. SMOTENC, which takes the neighbours'
    mode column by column, can set none of a one-hot group.

    A class with too few rows gets fewer neighbours, or no SMOTE, and `notes_` says so. As a step of
    imbalanced-learn's Pipeline it is reached by `fit` alone, so it never sees test rows.

    Parameters
    ----------
    k_neighbors : a made row lies between a real one and one of this many neighbours in its class.
    levels : the most values that a column of categories has.
    random_state : seeds the draws.

    Examples
    --------
    >>> X, y = ValidSMOTE().fit_resample([[0, 1], [1, 0], [0, 0], [0, 0], [1, 1]], [1, 1, 0, 0, 0])
    >>> y.tolist(), X[-1].sum().item()
    ([1, 1, 0, 0, 0, 1], 1.0)
    """

    k_neighbors: int = 5
    levels: int = 10
    random_state: Any = None

    def fit_resample(self, X: ArrayLike, y: ArrayLike) -> tuple[NDArray[np.float64], NDArray[Any]]:
        """The rows given, and then the made ones."""
        from imblearn.over_sampling import SMOTE

        rows, labels = check_X_y(X, y, dtype=np.float64)
        classes, counts = np.unique(labels, return_counts=True)
        rng = check_random_state(self.random_state)
        categorical = self._categorical(rows)
        parts, self.notes_ = [(rows, labels)], []
        for label, count in zip(classes, counts, strict=True):
            if count == counts.max():
                continue
            neighbours = min(self.k_neighbors, count - 1)
            if neighbours == 0:
                self.notes_.append("A class with one training row got no SMOTE.")
                continue
            if neighbours < self.k_neighbors:
                self.notes_.append(
                    f"SMOTE used fewer than {self.k_neighbors} neighbours for a very small class."
                )
            smote = SMOTE(
                sampling_strategy={label: counts.max()}, k_neighbors=neighbours, random_state=rng
            )
            made, made_labels = (part[len(rows) :] for part in smote.fit_resample(rows, labels))
            members = labels == label
            for column in categorical:
                known = np.unique(rows[members, column])
                made[:, column] = known[
                    ((known[1:] + known[:-1]) / 2).searchsorted(made[:, column])
                ]
            parts.append((made, made_labels))
        return np.vstack([X for X, _ in parts]), np.concatenate([y for _, y in parts])

    def _categorical(self, rows: NDArray[np.float64]) -> list[int]:
        def few(values: NDArray[np.float64]) -> bool:
            return len(np.unique(values)) <= self.levels

        # The first rows rule out most columns without sorting them.
        return [i for i, column in enumerate(rows.T) if few(column[:100]) and few(column)]
