"""The kernel methods against scikit-learn and the mrmr_selection package, in CPU time."""

import copy
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from sklearn.datasets import make_classification
from sklearn.kernel_approximation import Nystroem
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import RidgeClassifier
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from benchmarks.harness import Comparison, data_file, take_turns
from wearwire.estimators.ensvm import ENSVM
from wearwire.estimators.kelm import KernelELM
from wearwire.estimators.mrmr import MRMR
from wearwire.features.inputs import Floats, Indices
from wearwire.models.dataset import Dataset
from wearwire.tables import open_table

ROWS, MORE_ROWS = 30_000, 1_500
turns = partial(take_turns, clock=time.process_time)


def run(data_dir: Path) -> Iterator[Comparison]:
    yield _mrmr()
    cardio = Dataset.of(open_table(data_file(data_dir, "cardio_train.csv")).read())
    X, y = cardio.X.astype(float), cardio.y
    # The table has impossible pressures. A competent user would clip them for the peers.
    low, high = np.quantile(X[:ROWS], [0.02, 0.98], axis=0)
    scale = make_pipeline(FunctionTransformer(lambda X: X.clip(low, high)), StandardScaler())
    yield _kelm(scale.fit_transform(X[:1000]), y[:1000])
    yield _append(X, y)

    ours = ENSVM(n_jobs=1, random_state=0)
    held_out = slice(-20_000, None)
    # Each of our experts has 100 centres, and together they have many more.
    for centres in (100, 300):
        nystroem = Nystroem(n_components=centres, random_state=0)
        peer = make_pipeline(scale, nystroem, RidgeClassifier())
        sides = turns(*(partial(model.fit, X[:ROWS], y[:ROWS]) for model in (ours, peer)))
        aucs = [roc_auc_score(y[held_out], m.decision_function(X[held_out])) for m in (ours, peer)]
        remark = "AUC on 20,000 other rows: {:.4f} against {:.4f}".format(*aucs)
        name = f"Nystroem({centres}) and RidgeClassifier"
        yield Comparison(f"fit ENSVM on {ROWS:,} cardio rows, CPU", name, 5, *sides, remark)


def _kelm(X: Floats, y: Indices) -> Comparison:
    sides = turns(
        partial(KernelELM(gamma=0.05).out_of_fold, X, y, [{"C": 1.0}], None),
        partial(cross_val_predict, KernelRidge(kernel="rbf", gamma=0.05), X, 2.0 * y - 1, cv=5),
    )
    work = f"score a kernel ELM setting on {len(X):,} rows, CPU"
    return Comparison(work, "five-fold KernelRidge", 5, *sides, "ours leaves one row out at a time")


def _append(X: Floats, y: Indices, rounds: int = 7) -> Comparison:
    fitted = ENSVM(n_jobs=1, random_state=0).fit(X[:ROWS], y[:ROWS])
    copies, end = [copy.deepcopy(fitted) for _ in range(rounds)], ROWS + MORE_ROWS
    sides = turns(
        lambda: copies.pop().add(X[ROWS:end], y[ROWS:end]),
        partial(ENSVM(n_jobs=1, random_state=0).fit, X[:end], y[:end]),
        rounds,
    )
    return Comparison(f"add 5% to an ENSVM of {ROWS:,} rows, CPU", "a new ENSVM fit", 5, *sides)


def _mrmr(rows: int = 5_000, columns: int = 200, keep: int = 20) -> Comparison:
    import pandas as pd
    from mrmr import mrmr_classif

    X, y = make_classification(rows, columns, n_informative=20, n_redundant=20, random_state=0)
    sides = turns(
        partial(MRMR(n_features=keep).fit, X, y),
        partial(mrmr_classif, pd.DataFrame(X), pd.Series(y), keep, n_jobs=1, show_progress=False),
    )
    work = f"mRMR, {keep} of {columns} synthetic columns, {rows:,} rows, CPU"
    remark = "ours uses mutual information; the peer, F statistics and correlations"
    return Comparison(work, "mrmr_selection", 10, *sides, remark)
