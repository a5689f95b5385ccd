"""Trees, forests and boosted trees, held as flat arrays of nodes."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from wearwire.features.inputs import Floats, Indices
from wearwire.inference.calibration import softmax
from wearwire.models.baselines.copied import Copied
from wearwire.models.baselines.nodes import Masks, Nodes, Walk, summer

# scikit-learn's trees read float32, and refuse what does not fit in one.
LARGEST = 1e30
MAX_TREE_ROWS = 20_000


class Tree(NamedTuple):
    """One entry for each node. `value` is (nodes, outputs)."""

    leaf: Any
    feature: Any
    threshold: Any
    missing_left: Any
    left: Any
    right: Any
    value: Any


class Trees(Copied):
    """Each of `groves_` holds the fields of `Nodes`, for trees whose leaves are added up."""

    def fit(self, X: Floats, y: Indices) -> Self:
        X = _readable(X)
        X[:, np.isnan(X).all(axis=0)] = 0
        return super().fit(X, y)

    def plant(self, groves: Sequence[Sequence[Tree]]) -> None:
        self.groves_ = [_join(trees)._asdict() for trees in groves]
        self.__dict__.pop("_summers", None)

    def total(self, X: Floats) -> Floats:
        """Each grove's sums, side by side."""
        cells = _readable(X)
        return np.hstack([add_up(cells) for add_up in self._summers])

    @cached_property
    def _summers(self) -> list[Masks | Walk]:
        return [summer(Nodes(**grove)) for grove in self.groves_]


class DecisionTree(Trees):
    def learner(self, rows: int, columns: int, classes: int) -> Any:
        from sklearn.tree import DecisionTreeClassifier

        leaf_rows = max(1, rows // MAX_TREE_ROWS)
        return DecisionTreeClassifier(min_samples_leaf=leaf_rows, random_state=self.random_state)

    def keep(self, learner: Any) -> None:
        grown = [member.tree_ for member in getattr(learner, "estimators_", [learner])]
        trees = [
            Tree(
                tree.children_left < 0,
                tree.feature,
                tree.threshold,
                tree.missing_go_to_left,
                tree.children_left,
                tree.children_right,
                tree.value[:, 0],
            )
            for tree in grown
        ]
        self.plant([trees])

    def predict_proba(self, X: Floats) -> Floats:
        return self.total(X) / len(self.groves_[0]["roots"])


class RandomForest(DecisionTree):
    def learner(self, rows: int, columns: int, classes: int) -> Any:
        from sklearn.ensemble import RandomForestClassifier

        # Each tree draws a bounded sample, which bounds the time and the size of the file.
        most = min(MAX_TREE_ROWS, 10 * MAX_TREE_ROWS // classes)
        sample = most if rows > most else None
        return RandomForestClassifier(max_samples=sample, random_state=self.random_state)


class GradientBoosting(Trees):
    def learner(self, rows: int, columns: int, classes: int) -> Any:
        from sklearn.ensemble import HistGradientBoostingClassifier

        return HistGradientBoostingClassifier(random_state=self.random_state)

    def keep(self, learner: Any) -> None:
        # These trees have no public accessor. `fit` checks the copy against the learner.
        by_class = zip(*learner._predictors, strict=True)
        self.plant([[_boosted(tree.nodes) for tree in trees] for trees in by_class])
        blank = np.zeros((1, learner.n_features_in_))
        self.offsets_ = np.ravel(learner.decision_function(blank)) - self.total(blank)[0]

    def predict_proba(self, X: Floats) -> Floats:
        return softmax(self.total(X) + self.offsets_)


def _boosted(nodes: Any) -> Tree:
    fields = ("is_leaf", "feature_idx", "num_threshold", "missing_go_to_left", "left", "right")
    return Tree._make([*(nodes[name] for name in fields), nodes["value"][:, None]])


def _join(trees: Sequence[Tree]) -> Nodes:
    sizes = [len(tree.leaf) for tree in trees]
    roots = np.cumsum([0, *sizes[:-1]])
    joined = Tree(*map(np.concatenate, zip(*trees, strict=True)))
    leaf = joined.leaf.astype(bool)
    children = np.column_stack([joined.left, joined.right]).astype(np.int32)
    children += np.repeat(roots, sizes)[:, None]
    children[leaf] = np.flatnonzero(leaf)[:, None]
    # Rounded down, a threshold parts float32 cells just as it did before.
    exact = np.minimum(joined.threshold, 2 * LARGEST)
    rounded = exact.astype(np.float32)
    return Nodes(
        roots,
        children,
        np.where(leaf, 0, joined.feature).astype(np.int32),
        np.where(rounded > exact, np.nextafter(rounded, -np.inf), rounded),
        joined.missing_left == 0,
        joined.value.astype(np.float32),
    )


def _readable(X: Floats) -> Floats:
    cells: Floats = np.clip(X, -LARGEST, LARGEST).astype(np.float32)
    return cells
