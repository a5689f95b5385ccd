"""`random-forest`: scikit-learn's, with its risks out of fold taken from its own trees.

Each tree leaves some rows out, so those rows can be scored with no further forest for each fold.
"""

from functools import partial
from itertools import combinations
from typing import Any

import numpy as np
from sklearn.ensemble import RandomForestClassifier

from wearwire.estimators.folds import stratified_sample
from wearwire.features.inputs import Floats, Indices
from wearwire.inference.steps import Chain, Step
from wearwire.models.conversion import fit_and_convert, joined_trees, tree_cells
from wearwire.models.inputs import fit_encoding
from wearwire.models.methods import Fitted, TrainingTask
from wearwire.models.methods.fitting import configure, folds_needed, out_of_fold

# Each tree draws a bounded sample, which bounds the time and the size of the file.
MAX_TREE_ROWS = 20_000
# scikit-learn reads all the labels for each tree, so a grove is given this many samples' rows.
GROVE_SAMPLES = 4
# Three folds of five are about the share of the rows that a tree's bootstrap sample holds.
FEWEST_FOLDS = 5
# About this share of the trees leave a row out. A forest that only scores a fold needs no more.
VOTERS = 0.4
# With fewer trees, too few leave out any one row to give it a steady risk.
FEWEST_TREES = 50


def fit(task: TrainingTask) -> Fitted:
    # Trees need no scale, and learn for themselves where a missing value belongs.
    prepare = fit_encoding(task.data.inputs, task.data.X)
    X, y = tree_cells(prepare(task.data.X)), task.data.y
    forest = _forest(task, len(y))
    enough_trees = forest.n_estimators >= FEWEST_TREES
    # Where one fold has rows enough, groves spare the scoring of all the others.
    out_of_bag = task.independent and len(folds_needed(task)) > 1
    if enough_trees and out_of_bag and forest.bootstrap:
        trees = fit_and_convert(forest.set_params(oob_score=True), X, y)
        held_out = forest.oob_decision_function_
    elif enough_trees and not out_of_bag and (groves := _groves(task)):
        trees, held_out = _fit_groves(task, X, groves, forest)
    else:
        voters = round(VOTERS * forest.n_estimators) if enough_trees else forest.n_estimators
        trees = fit_and_convert(forest, X, y)
        held_out = out_of_fold(task, X, partial(_learn, task, voters))
    return Fitted(Chain([prepare, trees]), held_out)


def _forest(task: TrainingTask, rows: int) -> Any:
    most = min(MAX_TREE_ROWS, 10 * MAX_TREE_ROWS // len(task.data.classes))
    usual = RandomForestClassifier(
        max_samples=most if rows > most else None, random_state=task.seed
    )
    return configure(usual, task.settings)


def _learn(task: TrainingTask, trees: int, X: Floats, y: Indices) -> Step:
    return fit_and_convert(_forest(task, len(y)).set_params(n_estimators=trees), X, y)


def _groves(task: TrainingTask) -> dict[tuple[int, int], Indices]:
    """For each pair of folds, the rows that both train on.

    There are none where a pair lacks a class, or where a row would never be learned from, as when
    each fold trains on the past alone.
    """
    y, trains = task.data.y, [train for train, _ in task.folds]
    if len(trains) < FEWEST_FOLDS:
        return {}
    groves = {
        (a, b): np.intersect1d(trains[a], trains[b], assume_unique=True)
        for a, b in combinations(range(len(trains)), 2)
    }
    if not np.bincount(np.concatenate([*groves.values()]), minlength=len(y)).all():
        return {}
    classes = len(task.data.classes)
    return groves if all(len(np.unique(y[rows])) == classes for rows in groves.values()) else {}


def _fit_groves(
    task: TrainingTask, X: Floats, groves: dict[tuple[int, int], Indices], whole: Any
) -> tuple[Step, Floats]:
    """Share the `whole` forest among the groves. A fold is scored by those that left it out.

    A bootstrap sample would not do here: the rows beside a left-out one give its label away.
    """
    y, trees, rng = task.data.y, [], np.random.default_rng(whole.random_state)
    votes, voters = np.zeros((len(y), len(task.data.classes))), np.zeros((len(y), 1))
    needed = folds_needed(task)
    for place, (pair, rows) in enumerate(groves.items()):
        size = len(range(place, whole.n_estimators, len(groves)))
        if "max_samples" not in task.settings:
            rows = rows[stratified_sample(y[rows], GROVE_SAMPLES * MAX_TREE_ROWS, rng)]
        grove = _forest(task, len(rows))
        grove.set_params(n_estimators=size, random_state=int(rng.integers(2**31)))
        trees += grove.fit(X[rows], y[rows]).estimators_
        for test in (needed[fold][1] for fold in pair if fold < len(needed)):
            votes[test] += size * grove.predict_proba(X[test])
            voters[test] += size
        if task.progress:
            task.progress(place + 1, len(groves))
    with np.errstate(invalid="ignore"):
        return joined_trees(trees), votes / voters
