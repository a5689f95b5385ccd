"""A whole stream played offline through the learner that a worker runs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from wearwire.estimators.ridge_sums import Codes
from wearwire.features.inputs import Floats, Indices, Inputs
from wearwire.inference.model import Model
from wearwire.models.online.stream_learner import LabelChanges, StreamLearner


class Played(NamedTuple):
    """Each example's first scores, and each drift as (examples scored by then, cause)."""

    online: Floats
    served: Floats
    drifts: list[tuple[int, str]]
    decided: Codes


@dataclass
class _ArrayHistory:
    """The examples so far and the labels that have arrived, in frames of `size` examples."""

    X: Floats
    y: Codes
    size: int

    def first_frame(self, examples: int, since: int) -> int:
        starts = np.arange(since * self.size, len(self.y), self.size)
        held = np.diff(starts, append=len(self.y)) * (np.maximum.reduceat(self.y, starts) >= 0)
        enough = np.flatnonzero(held[::-1].cumsum()[::-1] >= examples)
        return since + int(enough.max(initial=0))

    def latest(
        self, inputs: Inputs, examples: int, since: int, *, new_categories: bool
    ) -> tuple[Inputs, Floats]:
        return inputs, self.X[since * self.size :]

    def labelled(self, inputs: Inputs, since: int) -> Iterator[tuple[Floats, Codes]]:
        yield self.X[since * self.size :], self.y[since * self.size :]


def play(
    inputs: Inputs,
    X: Floats,
    y: Codes,
    classes: Sequence[str],
    positive: int | None,
    *,
    batch_proba: Floats | None = None,
    model: Model | None = None,
    subjects: Indices | None = None,
    delay: int | Codes = 0,
    kind: str = "os-elm",
    batch_rows: int = 64,
    seed: int = 0,
) -> Played:
    """Score the examples in order, `batch_rows` at a time, and learn each label once it arrives.

    A label arrives after `delay` further examples: one number, or one for each example. A label of
    -1 never does. `batch_proba` is from a frozen batch model, and is NaN where it gave none. Pass
    that `model` too, and its threshold decides the classes. `subjects` numbers each example's
    subject, where there are several.
    """
    online, served = np.empty((2, len(X), len(classes)))
    decided, drifts = np.empty(len(X), np.intp), []
    batch = np.full_like(online, np.nan) if batch_proba is None else batch_proba
    whose = np.zeros(len(X), np.intp) if subjects is None else subjects
    arrives = np.arange(len(X)) + delay
    known = np.where(np.equal(delay, 0), y, -1)
    late = np.flatnonzero(known != y)
    late = late[np.argsort(arrives[late], kind="stable")]
    late_arrivals = arrives[late]

    learner = StreamLearner(classes, positive, kind, seed)
    if model is not None:
        learner.set_model(model)
    learner.start(inputs, X[:batch_rows])
    # A frame's number also serves as the time at which it was scored.
    for frame, start in enumerate(range(0, len(X), batch_rows)):
        stop = min(start + batch_rows, len(X))
        part = slice(start, stop)
        scores = learner.step(X[part], known[part], batch[part], whose[part])
        online[part], served[part], decided[part] = scores
        if len(rows := late[slice(*np.searchsorted(late_arrivals, [start, stop]))]):
            frames, risk = rows // batch_rows, None if positive is None else online[rows, positive]
            first = frames, frames.astype(float), batch[rows], risk, whose[rows]
            learner.relabel(LabelChanges(X[rows], known[rows], y[rows], *first))
            known[rows] = y[rows]
        if learner.needs_refit:
            history = _ArrayHistory(X[:stop], known[:stop], batch_rows)
            if cause := learner.refit(history, frame):
                drifts.append((stop, cause))
    return Played(online, served, drifts, decided)
