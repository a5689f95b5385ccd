"""Seeded streams whose true risk is known."""

import numpy as np
from scipy.special import expit

from wearwire.features.inputs import Inputs

CLASSES = ("well", "ill")


def numbers(columns, window=None):
    return Inputs(tuple(f"x{i}" for i in range(columns)), (None,) * columns, window)


def stream(rows, log_odds=lambda X: X[:, :3].sum(axis=1), seed=0):
    """Six columns, and labels drawn with these log-odds."""
    random = np.random.default_rng(seed)
    X = random.normal(size=(rows, 6))
    return X, (random.random(rows) < expit(log_odds(X))).astype(np.intp)


def proba(log_odds):
    return expit(np.column_stack([-log_odds, log_odds]))
