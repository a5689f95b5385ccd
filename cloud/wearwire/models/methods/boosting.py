"""`gradient-boosting`: LightGBM, under the settings of scikit-learn's histogram boosting."""

from functools import partial
from typing import Any

import numpy as np
from sklearn.utils.class_weight import compute_sample_weight

from wearwire.estimators.folds import stratified_folds
from wearwire.features.inputs import Floats, Indices
from wearwire.inference.steps import Chain, Softmax, Step
from wearwire.inference.trees import BoostedTrees, Trees
from wearwire.models.conversion import float32_thresholds, tree_cells
from wearwire.models.inputs import fit_encoding
from wearwire.models.methods import Fitted, TrainingTask
from wearwire.models.methods.fitting import check_settings, fit_untuned, option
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
    "max_bins": (255, "max_bin"),
    "monotonic_cst": (None, "monotone_constraints"),
    "random_state": (None, "seed"),
}
OTHER_SETTINGS = ("class_weight", "early_stopping", "validation_fraction", "n_iter_no_change")
# By default, training stops early only on more rows than this.
EARLY_STOPPING_ROWS = 10_000
# Below this many cells, threads only wait for each other.
THREADED_CELLS = 1_000_000


def fit(task: TrainingTask) -> Fitted:
    check_settings(task.settings, [*PARAMETERS, *OTHER_SETTINGS])
    learn = partial(boost, settings={"random_state": task.seed} | task.settings)
    return fit_untuned(task, fit_encoding(task.data.inputs, task.data.X), learn)


def boost(X: Floats, y: Indices, settings: dict[str, Any]) -> Step:
    return convert(train_booster(tree_cells(X), y, settings))


def train_booster(X: Floats, y: Indices, settings: dict[str, Any]) -> lightgbm.Booster:
    classes = int(y.max()) + 1
    params: dict[str, Any] = {
        **{theirs: settings.get(name, default) for name, (default, theirs) in PARAMETERS.items()},
        "objective": "binary" if classes == 2 else "multiclass",
        "num_class": 1 if classes == 2 else classes,
        "min_data_in_bin": 1,
        "num_threads": 0 if X.size >= THREADED_CELLS else 1,
        "deterministic": True,
        "force_col_wise": True,
        "verbosity": -1,
    }
    weights = compute_sample_weight(settings.get("class_weight"), y)
    held, validation = np.zeros(len(y), dtype=bool), []
    stopping = {"auto": len(y) > EARLY_STOPPING_ROWS, True: True, False: False}
    if option(dict(settings), "early_stopping", stopping):
        share, rng = settings.get("validation_fraction", 0.1), np.random.default_rng(params["seed"])
        if not 0 < share <= 0.5:
            raise ValueError(f"validation_fraction is above 0 and at most 0.5, not {share}")
        held = stratified_folds(y, 1 / share, rng, start=1) == 0
        params["early_stopping_round"] = settings.get("n_iter_no_change", 10)
    rows = lightgbm.Dataset(X[~held], y[~held], weight=weights[~held])
    if held.any():
        validation.append(rows.create_valid(X[held], y[held], weight=weights[held]))
    try:
        return lightgbm.train(params, rows, valid_sets=validation)
    except lightgbm.basic.LightGBMError as error:
        raise ValueError(str(error).strip()) from error


def convert(booster: lightgbm.Booster) -> Step:
    """LightGBM's dump as a step. It lists each round's trees class by class."""
    dump = booster.dump_model()
    trees, count = [t["tree_structure"] for t in dump["tree_info"]], dump["num_tree_per_iteration"]
    return Chain([BoostedTrees([_flatten(trees[i::count]) for i in range(count)]), Softmax()])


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
