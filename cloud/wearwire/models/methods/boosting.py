"""`gradient-boosting`: LightGBM, under the settings of scikit-learn's histogram boosting."""

from typing import Any

import numpy as np
from sklearn.utils.class_weight import compute_class_weight

from wearwire.estimators.folds import stratified_folds
from wearwire.features.inputs import Floats, Indices
from wearwire.inference.steps import Chain, Softmax, Step
from wearwire.inference.trees import BoostedTrees, Trees
from wearwire.models.conversion import float32_thresholds, tree_cells
from wearwire.models.inputs import fit_encoding
from wearwire.models.methods import Fitted, TrainingTask
from wearwire.models.methods.fitting import (
    apply_in_chunks,
    check_settings,
    folds_needed,
    option,
    thin_commonest,
    within,
)
from wearwire.wire.errors import WearwireError

try:
    import lightgbm
except OSError as error:
    raise WearwireError(
        "gradient-boosting, which `evaluate` and `auto` also fit, needs the system's OpenMP "
        f"library: `apt install libgomp1` on Debian, `brew install libomp` on macOS ({error})"
    ) from error

# Each setting's default, and LightGBM's name for it. None leaves LightGBM's own default.
PARAMETERS = {
    "max_iter": (100, "num_iterations"),
    "learning_rate": (0.1, "learning_rate"),
    "max_leaf_nodes": (31, "num_leaves"),
    "max_depth": (None, "max_depth"),
    "min_samples_leaf": (20, "min_data_in_leaf"),
    "l2_regularization": (0.0, "lambda_l2"),
    "max_features": (1.0, "feature_fraction_bynode"),
    "max_bins": (None, "max_bin"),
    "colsample_bytree": (1.0, "feature_fraction"),
    "extra_trees": (False, "extra_trees"),
    "monotonic_cst": (None, "monotone_constraints"),
    "random_state": (None, "seed"),
}
OTHER_SETTINGS = ("class_weight", "early_stopping", "validation_fraction", "n_iter_no_change")
# By default, training stops early only on more rows than this.
EARLY_STOPPING_ROWS = 10_000
# Below this many cells, threads only wait for each other.
THREADED_CELLS = 1_000_000
BINNING_ROWS = 50_000
# Each split searches every bin of every column, however few the rows. So a wide table gets this
# many bins in all, or a bin for so many rows if that is more.
BINS_IN_ALL, ROWS_A_BIN, FEWEST_BINS, MOST_BINS = 1 << 15, 256, 31, 255


def fit(task: TrainingTask) -> Fitted:
    check_settings(task.settings, [*PARAMETERS, *OTHER_SETTINGS])
    data, settings = task.data, {"random_state": task.seed} | task.settings
    prepare = fit_encoding(data.inputs, data.X)
    counts = np.bincount(data.y)
    sample = thin_commonest(task)
    cells = tree_cells(apply_in_chunks(prepare, data.X, sample, np.float32))
    rows = BinnedRows(cells, data.y[sample], settings, np.bincount(data.y[sample]) / counts)
    sampled = len(sample) < len(data)

    held_out, folds = np.full((len(data), len(counts)), np.nan), folds_needed(task)
    for done, (train, test) in enumerate(folds, 1):
        trees = rows.boost(within(sample, train))
        step, X = (Chain([prepare, trees]), data.X) if sampled else (trees, cells)
        held_out[test] = apply_in_chunks(step, X, test)
        if task.progress:
            task.progress(done, len(folds))
    return Fitted(Chain([prepare, rows.boost(np.arange(len(sample)))]), held_out)


class BinnedRows:
    """Rows that LightGBM bins once, without their labels, for all the fits on parts of them.

    `sampled` is the share of each class's rows that these are.
    """

    def __init__(
        self, X: Floats, y: Indices, settings: dict[str, Any], sampled: Floats | None = None
    ) -> None:
        classes = int(y.max()) + 1
        bins = min(max(BINS_IN_ALL // X.shape[1], len(X) // ROWS_A_BIN, FEWEST_BINS), MOST_BINS)
        settings = {"max_bins": bins} | settings
        self.y, self.settings = y, settings
        self.sampled = np.ones(classes) if sampled is None else sampled
        self.params: dict[str, Any] = {
            **{theirs: settings.get(name, usual) for name, (usual, theirs) in PARAMETERS.items()},
            "objective": "binary" if classes == 2 else "multiclass",
            "num_class": 1 if classes == 2 else classes,
            "min_data_in_bin": 1,
            "bin_construct_sample_cnt": BINNING_ROWS,
            "num_threads": 0 if X.size >= THREADED_CELLS else 1,
            "deterministic": True,
            "force_col_wise": True,
            "verbosity": -1,
        }
        weights = None
        if class_weight := settings.get("class_weight"):
            weights = compute_class_weight(
                class_weight, classes=np.arange(classes), y=y, sample_weight=1 / self.sampled[y]
            )[y]
        self.table = lightgbm.Dataset(X, y, weight=weights, params=self.params)

    def boost(self, rows: Indices) -> Step:
        """The trees of these rows, with the odds that the classes had before sampling."""
        return convert(self.train(rows), -np.log(self.sampled))

    def train(self, rows: Indices) -> lightgbm.Booster:
        settings, params, validation = self.settings, dict(self.params), []
        stopping = {"auto": len(rows) > EARLY_STOPPING_ROWS, True: True, False: False}
        if option(dict(settings), "early_stopping", stopping):
            share = settings.get("validation_fraction", 0.1)
            if not 0 < share <= 0.5:
                raise ValueError(f"validation_fraction is above 0 and at most 0.5, not {share}")
            rng = np.random.default_rng(params["seed"])
            held = stratified_folds(self.y[rows], 1 / share, rng, start=1) == 0
            if held.any():
                rows, validation = rows[~held], [self.table.subset(rows[held].tolist())]
                params["early_stopping_round"] = settings.get("n_iter_no_change", 10)
        try:
            return lightgbm.train(params, self.table.subset(rows.tolist()), valid_sets=validation)
        except lightgbm.basic.LightGBMError as error:
            raise ValueError(str(error).strip()) from error


def convert(booster: lightgbm.Booster, offsets: Floats) -> Step:
    """LightGBM's dump as a step, with `offsets` added to the classes' scores.

    The dump lists each round's trees class by class.
    """
    dump = booster.dump_model()
    trees, count = [t["tree_structure"] for t in dump["tree_info"]], dump["num_tree_per_iteration"]
    link = Softmax(1.0, np.diff(offsets) if count == 1 else offsets)
    return Chain([BoostedTrees([_flatten(trees[i::count]) for i in range(count)]), link])


def _flatten(roots: list[dict[str, Any]]) -> Trees:
    nodes, children = list(roots), []
    for number, node in enumerate(nodes):  # It grows as each node's children are met.
        if "leaf_value" in node:
            children.append((number, number))
        else:
            children.append((len(nodes), len(nodes) + 1))
            nodes += node["left_child"], node["right_child"]
    return Trees(
        np.arange(len(roots)),
        np.array(children, dtype=np.int32),
        np.array([node.get("split_feature", 0) for node in nodes], dtype=np.int32),
        float32_thresholds(np.array([node.get("threshold", 0.0) for node in nodes])),
        np.array(["threshold" in node and _missing_goes_right(node) for node in nodes]),
        np.array([[node.get("leaf_value", 0.0)] for node in nodes], dtype=np.float32),
    )


def _missing_goes_right(node: dict[str, Any]) -> bool:
    if node["missing_type"] == "NaN":
        return not node["default_left"]
    # LightGBM would read a gap that training never met as 0, which for a vital sign is an extreme.
    sides = node["left_child"], node["right_child"]
    left, right = (side.get("leaf_count", side.get("internal_count")) for side in sides)
    return bool(right > left)
