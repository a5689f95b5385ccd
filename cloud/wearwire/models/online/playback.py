"""A whole stream played offline as a worker meets it: cold start, late labels, drift."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from wearwire.estimators.hidden_layers import Floats
from wearwire.estimators.ridge_sums import Codes
from wearwire.features.inputs import Inputs
from wearwire.models.online.feature_map import FeatureMap, stale
from wearwire.models.online.learner import Learner


class Played(NamedTuple):
    """Each example's first probabilities, and each drift as (examples scored by then, cause)."""

    online: Floats
    served: Floats
    drifts: list[tuple[int, str]]


def play(
    inputs: Inputs,
    X: Floats,
    y: Codes,
    classes: Sequence[str],
    positive: int | None,
    *,
    batch_proba: Floats | None = None,
    delay: int | Codes = 0,
    kind: str = "os-elm",
    batch_rows: int = 64,
    seed: int = 0,
) -> Played:
    """Score the examples in order, `batch_rows` at a time, and learn each label once it arrives.

    A label arrives after `delay` further examples: one number, or one for each example. A label of
    -1 never does. `batch_proba` is from a frozen batch model, and is NaN where it gave none.
    """
    online, served = np.empty((2, len(X), len(classes)))
    if batch_proba is None:
        batch_proba = np.full_like(online, np.nan)
    arrives = np.arange(len(X)) + delay
    at_once = np.where(np.equal(delay, 0), y, -1)
    late = np.flatnonzero(at_once != y)
    late = late[np.argsort(arrives[late], kind="stable")]
    late_arrivals = arrives[late]
    known = at_once.copy()

    learner = Learner(FeatureMap.fit(inputs, X[:batch_rows], kind, seed), classes, positive)
    first, last_drift, drifts = 0, 0, []
    for start in range(0, len(X), batch_rows):
        stop = min(start + batch_rows, len(X))
        part = slice(start, stop)
        online[part], served[part] = learner.step(X[part], at_once[part], batch_proba[part])
        if len(rows := late[slice(*np.searchsorted(late_arrivals, [start, stop]))]):
            known[rows] = y[rows]
            learner.observe(
                np.where(rows >= last_drift, y[rows], -1), batch_proba[rows], online[rows]
            )
            learner.learn(X[rows], np.where(rows >= first, y[rows], -1))
        if cause := learner.drift():
            drifts.append((last_drift := stop, cause))
            since_last_label = int((known[:stop] >= 0)[::-1].argmax())
            first = max(first, stop - since_last_label - learner.rows_to_keep(cause))
        if cause or stale(learner.basis, stop - first):
            basis = FeatureMap.fit(inputs, X[first:stop], kind, seed)
            learner = Learner(basis, classes, positive, record=learner.record())
            learner.learn(X[first:stop], known[first:stop])
    return Played(online, served, drifts)
