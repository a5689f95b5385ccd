"""Trees, forests and boosted trees, held as flat arrays of nodes."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from wearwire.models.baselines.copied import Copied
from wearwire.models.calibration import softmax
from wearwire.models.inputs import Floats, Indices

# scikit-learn's trees read float32, and refuse what does not fit in one.
LARGEST = 1e30
MAX_TREE_ROWS = 20_000
# Pairs of a row and a tree that walk at once: enough to hide numpy's calls, and still cached.
WALKERS = 1 << 14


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
    """Nodes of all trees end to end. A leaf is its own child.

    A feature's index is negative, counted from the end, where a missing value goes right.
    """

    def fit(self, X: Floats, y: Indices) -> Self:
        X = self.readable(X)
        X[:, np.isnan(X).all(axis=0)] = 0
        return super().fit(X, y)

    def readable(self, X: Floats) -> Floats:
        return np.clip(X, -LARGEST, LARGEST).astype(np.float32)

    def plant(self, trees: Sequence[Tree], columns: int) -> None:
        sizes = [len(tree.leaf) for tree in trees]
        self.roots_ = np.cumsum([0, *sizes[:-1]])
        nodes = Tree(*map(np.concatenate, zip(*trees, strict=True)))
        leaf = nodes.leaf.astype(bool)
        children = np.column_stack([nodes.left, nodes.right]).astype(np.int32)
        children += np.repeat(self.roots_, sizes)[:, None]
        children[leaf] = np.flatnonzero(leaf)[:, None]
        self.children_ = children
        feature = np.where(nodes.missing_left, nodes.feature, nodes.feature - columns)
        self.features_ = np.where(leaf, 0, feature).astype(np.int32)
        self.thresholds_ = np.minimum(nodes.threshold, 2 * LARGEST)
        self.values_ = nodes.value.astype(np.float32)
        vars(self).pop("_paths", None)

    def total(self, X: Floats) -> Floats:
        """The sum over trees of each row's leaf, (rows, outputs)."""
        X = self.readable(X)
        missing = np.isnan(X)
        # Each column twice, with missing cells below and above every threshold.
        cells = np.hstack([np.where(missing, -np.inf, X), np.where(missing, np.inf, X)])
        sums = np.zeros((len(X), self.values_.shape[1]))
        for start in range(0, len(X), WALKERS // 4):
            part = cells[start : start + WALKERS // 4].astype(np.float64)
            group = max(1, WALKERS // len(part))
            for first in range(0, len(self.roots_), group):
                leaves = self._walk(part, self.roots_[first : first + group])
                values = self.values_.take(leaves, axis=0)
                sums[start : start + len(part)] += values.sum(axis=0, dtype=np.float64)
        return sums

    def _walk(self, cells: Floats, roots: Indices) -> Indices:
        """The leaf that each row reaches in each of these trees, (trees, rows)."""
        rows, width = cells.shape
        if not hasattr(self, "_paths"):
            own = np.arange(len(self.children_))[:, None]
            if not ((self.children_ > own).all(axis=1) | (self.children_ == own).all(axis=1)).all():
                raise ValueError("a tree leads back into itself")
            self._paths = self.features_.astype(np.intp) % width, self.children_.astype(np.intp)
        features, children = self._paths
        leaves = node = np.repeat(roots, rows)
        starts = np.tile(np.arange(rows) * width, len(roots))
        walking = np.arange(len(node))
        while len(node):
            for _ in range(4):
                right = cells.take(starts + features.take(node)) > self.thresholds_.take(node)
                node = children.take(node + node + right)
            leaves[walking] = node
            going = np.flatnonzero(children.take(node + node) != node)
            node, starts, walking = node.take(going), starts.take(going), walking.take(going)
        return leaves.reshape(len(roots), rows)


class DecisionTree(Trees):
    def learner(self, rows: int, columns: int) -> Any:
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
        self.plant(trees, learner.n_features_in_)

    def predict_proba(self, X: Floats) -> Floats:
        return self.total(X) / len(self.roots_)


class RandomForest(DecisionTree):
    def learner(self, rows: int, columns: int) -> Any:
        from sklearn.ensemble import RandomForestClassifier

        # Each tree draws a bounded sample, which bounds the time and the size of the file.
        sample = MAX_TREE_ROWS if rows > MAX_TREE_ROWS else None
        return RandomForestClassifier(max_samples=sample, random_state=self.random_state)


class GradientBoosting(Trees):
    def learner(self, rows: int, columns: int) -> Any:
        from sklearn.ensemble import HistGradientBoostingClassifier

        return HistGradientBoostingClassifier(random_state=self.random_state)

    def keep(self, learner: Any) -> None:
        # These trees have no public accessor. `fit` checks the copy against the learner.
        rounds = learner._predictors
        outputs = np.eye(len(rounds[0]))
        fields = ("is_leaf", "feature_idx", "num_threshold", "missing_go_to_left", "left", "right")
        trees = [
            Tree._make([*(tree.nodes[name] for name in fields), np.outer(tree.nodes["value"], own)])
            for trees_of_round in rounds
            for tree, own in zip(trees_of_round, outputs, strict=True)
        ]
        self.plant(trees, learner.n_features_in_)
        blank = np.zeros((1, learner.n_features_in_))
        self.offsets_ = np.ravel(learner.decision_function(blank)) - self.total(blank)[0]

    def predict_proba(self, X: Floats) -> Floats:
        return softmax(self.total(X) + self.offsets_)
