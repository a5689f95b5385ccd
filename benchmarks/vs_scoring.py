"""A saved model's scoring, and window features, beside scikit-learn, LightGBM and SciPy.

Times are CPU seconds. Each peer is fitted to the same rows, at the same settings.
"""

import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
from lightgbm import LGBMClassifier
from scipy.signal import periodogram
from scipy.special import expit, logit
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import RobustScaler

from benchmarks.harness import Comparison, data_file, take_turns
from wearwire.features.windows import band_starts
from wearwire.models import model_file
from wearwire.models.dataset import Dataset
from wearwire.models.inputs import flattening
from wearwire.models.training import train
from wearwire.tables import DataOptions, open_table

TRAINING_ROWS = 5_000
turns = partial(take_turns, clock=time.process_time)


def run(data_dir: Path) -> Iterator[Comparison]:
    cardio = Dataset.of(open_table(data_file(data_dir, "cardio_train.csv")).read())
    known = cardio.take(slice(TRAINING_ROWS))
    logistic = make_pipeline(SimpleImputer(), RobustScaler(), LogisticRegression())
    peers = [
        ("logistic", "scikit-learn", logistic),
        ("gradient-boosting", "scikit-learn", HistGradientBoostingClassifier(random_state=0)),
        ("gradient-boosting", "LightGBM", LGBMClassifier(n_jobs=1, verbosity=-1, random_state=0)),
        ("random-forest", "scikit-learn", RandomForestClassifier(random_state=0)),
    ]
    for method, library, peer in peers:
        model = model_file.loads(model_file.dumps(train(known, method)))
        peer.fit(known.X, known.y)
        # The peer's quickest way to a probability, and Platt's sigmoid with no wrapper around it.
        predict = peer.booster_.predict if library == "LightGBM" else peer.predict_proba
        for rows in (64, len(cardio)):
            theirs = partial(_calibrated, predict)
            sides = (partial(side, cardio.X[:rows]) for side in (model.predict_proba, theirs))
            work = f"calibrated risks of {rows:,} cardio rows, {method}"
            yield Comparison(work, library, 2, *turns(*sides))

    options = DataOptions(label="annotation", subject="subject", run="run", time="time_ms")
    gait = Dataset.of(open_table(data_file(data_dir, "daphnet.csv.gz"), options).read(), 256, 64)
    seconds = turns(partial(flattening(gait.inputs), gait.X), partial(_with_scipy, gait.X))
    yield Comparison(f"features of {len(gait):,} Daphnet windows", "SciPy", 2, *seconds)


def _calibrated(predict: Callable[[np.ndarray], np.ndarray], X: np.ndarray) -> np.ndarray:
    """The work of calibrating, which does not depend on the slope and the offset."""
    return expit(0.9 * logit(predict(X).reshape(len(X), -1)[:, -1]) + 0.1)


def _with_scipy(windows: np.ndarray) -> np.ndarray:
    length = windows.shape[1]
    power = periodogram(windows, window="hann", axis=1)[1]
    variance = windows.var(axis=1, keepdims=True) + 1e-30
    bands = np.log(np.add.reduceat(power, band_starts(length), axis=1) / variance + 1e-30)
    trend = np.linspace(-1, 1, length, dtype=windows.dtype) @ windows
    levels = [windows.mean(1), windows.min(1), windows.max(1), windows[:, -1], trend]
    return np.hstack([np.stack(levels, axis=1), np.log(variance), bands]).reshape(len(windows), -1)
