"""One stream's online learning: every decision, and no storage.

A worker and `play` drive it in the same way:

1. `start` on the first examples.
2. `step` on each frame, which scores it and only then learns its labels.
3. `relabel` when labels come late, or are corrected or withdrawn.
4. `refit` whenever `needs_refit`: the feature map is stale, or the stream has drifted.

Past examples are read through a `History`. Several workers each run a learner on their share of a
stream, and add up what they have learned through `merge`.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from wearwire.estimators.ridge_sums import Codes
from wearwire.features.inputs import Floats, Indices, Inputs
from wearwire.features.readings import Mask
from wearwire.inference.elm import BLOCK_ROWS
from wearwire.inference.model import Model, decide
from wearwire.inference.threads import one_thread
from wearwire.models.online.feature_map import FeatureMap, stale
from wearwire.models.online.history import History, usual_refit
from wearwire.models.online.online_elm import OnlineELM
from wearwire.models.online.oversight import Oversight
from wearwire.models.online.reliability import FEWEST_OF_A_CLASS
from wearwire.models.online.served_risk import ServedRisk
from wearwire.models.online.sums import Sums
from wearwire.models.online.waiting import Waiting

# A step is cut into parts, so that its later rows gain from this share more labels.
GROWTH, PART_ROWS = 1 / 8, 2048
# Scored rows wait to be judged until they are `GROWTH` of the labels, or this many.
MOST_WAITING = 64


class Scores(NamedTuple):
    """Probabilities, (rows, classes), and each row's class. NaN and -1 while nothing can score."""

    online: Floats
    served: Floats
    decided: Codes


class LabelChanges(NamedTuple):
    """Scored examples whose label has changed from `old` to `new`, either of which may be -1.

    `frames` and `scored_at` say where and when each was scored. `batch` has the batch model's
    probabilities, and `online_risk` the risk that OS-ELM gave the positive class at that time.
    `subjects` and `trusted` are as for `step`.
    """

    X: Floats
    old: Codes
    new: Codes
    frames: Indices
    scored_at: Floats
    batch: Floats | None
    online_risk: Floats | None
    subjects: Indices | None = None
    trusted: Mask | None = None


class StreamLearner:
    """OS-ELM, its mix with a batch model, the thresholds, and the response to drift.

    Labels are codes into `classes`, and -1 is none. A batch model's probabilities are in the same
    order, may lack the classes that were added later, and are NaN for a row that it did not score.
    OS-ELM's sums cover the labels from frame `since` on. With `forget` off, that never moves.
    With `blend` off, a batch model is served alone. Set `outdated` to ask for a `refit`.
    """

    elm: OnlineELM

    def __init__(
        self,
        classes: Sequence[str],
        positive: int | None,
        kind: str = "os-elm",
        seed: int = 0,
        forget: bool = True,
        blend: bool = True,
    ) -> None:
        self.classes, self.positive = tuple(classes), positive
        self._kind, self._seed, self._forget = kind, seed, forget
        self.model: Model | None = None
        self.started = self.unsaved = self.outdated = False
        self.since, self.drifted_at, self._examples = 0, -np.inf, 0
        self._oversight, self._waiting = Oversight(blend), Waiting()

    def set_classes(self, classes: Sequence[str], positive: int | None) -> None:
        """Follow the stream's classes, which gain new ones at the end. Else `restore` next."""
        grown = tuple(classes[: len(self.classes)]) == self.classes
        if self.started and grown and (added := classes[len(self.classes) :]):
            self.elm.add_classes(added)
            self._oversight.served, self._waiting = ServedRisk(), Waiting()
        self.classes, self.positive = tuple(classes), positive

    def set_model(self, model: Model) -> None:
        """Serve another batch model, of which the record so far says nothing."""
        self.model, self._waiting = model, Waiting()
        self._oversight.served.forget_batch()

    def start(self, inputs: Inputs, X: Floats) -> None:
        """Fit a feature map on these examples, with nothing learned under it."""
        self._use(FeatureMap.fit(inputs, X, self._kind, self._seed), Sums())
        self._oversight.restart()
        self.unsaved = True

    @one_thread
    def step(
        self,
        X: Floats,
        y: Codes,
        batch_proba: Floats | None = None,
        subjects: Indices | None = None,
        trusted: Mask | None = None,
    ) -> Scores:
        """Score the examples and learn those with a label. No score has seen its own label.

        `subjects` numbers each example's subject; with None there is one. An example that is not
        `trusted` is learned, but has no say in the mix, the calibration or the alert threshold.
        """
        subjects = np.zeros(len(X), np.intp) if subjects is None else subjects
        judged = y.copy() if trusted is None else np.where(trusted, y, -1)
        batch, threshold = self._widened(batch_proba, len(X)), self._threshold()
        online, served = np.empty_like(batch), np.empty_like(batch)
        for part in self._parts(y):
            scaled, H = self.elm.hidden(X[part])
            online[part] = own = self.elm.proba(H)
            served[part] = mixed = self._oversight.served.serve(batch[part], own)
            self._waiting.add(scaled, H, judged[part], subjects[part], batch[part], own, mixed)
            if waiting := self._waiting.take(min(sum(self.elm.counts) * GROWTH, MOST_WAITING)):
                self._oversight.watch(*waiting)
            self.elm.add(H, y[part])
        self._examples += len(X)
        self.unsaved = True
        return Scores(online, served, decide(served, self.positive, threshold))

    @one_thread
    def predict(self, X: Floats, batch_proba: Floats | None = None) -> Scores:
        """The scores that `step` would start with. Nothing is learned or recorded."""
        online = self.elm.proba(self.elm.hidden(X)[1])
        served = self._oversight.served.serve(self._widened(batch_proba, len(X)), online)
        return Scores(online, served, decide(served, self.positive, self._threshold()))

    @one_thread
    def relabel(self, changes: LabelChanges) -> Indices:
        """Learn late and corrected labels. Returns the rows whose change entered the sums."""
        X, old, new = changes.X, changes.old, changes.new
        first = (old < 0) & (new >= 0)
        firsts = np.flatnonzero(first if changes.trusted is None else first & changes.trusted)
        subjects = np.zeros(len(X), np.intp) if changes.subjects is None else changes.subjects
        batch = self._widened(changes.batch, len(X))
        for start in range(0, len(firsts), BLOCK_ROWS):
            H = self.elm.hidden(X[rows := firsts[start : start + BLOCK_ROWS]])[1]
            if self.positive is None or changes.online_risk is None:
                # One risk does not give back every class's probability. These are still unlearned.
                online = self.elm.proba(H)
            else:
                online = two_classes(changes.online_risk[rows], self.positive)
            # Scores from before the last drift say nothing about OS-ELM as it is now.
            if not (recent := changes.scored_at[rows] > self.drifted_at).all():
                online[~recent] = self.elm.proba(H[~recent])
            self._oversight.put_on_trial(H, new[rows], subjects[rows], batch[rows], online)
            if recent.any():
                served = self._oversight.served.serve(batch[rows], online)
                self._oversight.judge(
                    new[rows][recent], subjects[rows][recent], online[recent], served[recent]
                )
        # What a drift made the learner forget is neither taken back nor learned again.
        kept = np.flatnonzero((old != new) & (changes.frames >= self.since))
        self.learn(X[kept], new[kept], old[kept])
        return kept

    def learn(self, X: Floats, y: Codes, instead_of: Codes | None = None) -> None:
        """Change the sums alone, as when what a lost worker had learned is learned again."""
        self.elm.learn(X, y)
        if instead_of is not None:
            self.elm.learn(X, instead_of, sign=-1)
        self.unsaved = True

    @property
    def can_score(self) -> bool:
        """False before `start`, and until `refit` when a new batch model reads other inputs."""
        return self.started and not (self.model and self.model.inputs != self.feature_map.inputs)

    @property
    def needs_refit(self) -> bool:
        return self.started and bool(
            self._oversight.drift
            or self.outdated
            or not self.can_score
            or stale(self.feature_map, self._examples)
        )

    def refit(self, history: History, now: float) -> str | None:
        """Fit a new feature map and learn past labels again; after a drift, only recent ones.

        Returns the drift's cause, "inputs" or "error", if there was one. With `forget` off a
        drift alone changes nothing, and `feature_map` stays the same object.
        """
        inputs = self.model.inputs if self.model else self.feature_map.inputs
        usual, oversight = usual_refit(inputs), self._oversight
        cause, kept = oversight.drift, oversight.examples_to_keep(usual)
        oversight.drift = None
        if cause:
            self.drifted_at = now
        if self._forget:
            self.since = history.first_frame(kept, self.since)
        elif not self.needs_refit:
            return cause
        inputs, X = history.latest(inputs, usual, self.since, new_categories=not self.model)
        # Retention may have left nothing to fit on. Such a map soon counts as stale.
        self.start(inputs, X[-usual:] if len(X) else np.zeros((1, *inputs.shape)))
        for X, y in history.labelled(inputs, self.since):
            self.elm.learn(X, y)
        return cause

    def alert_threshold(self, sensitivity: float) -> float | None:
        """The served risk that this share of recent positives reached, if that is known yet."""
        if self.positive is None:
            return None
        recent = self._oversight.served.outcomes.threshold_for(sensitivity, self.positive)
        if recent is None and self.model is not None and self.model.positive is not None:
            return self.model.threshold_for(sensitivity)
        # The record starts again after a drift, and alerts must not stop until it has filled.
        if recent is None and self.started and min(self.elm.counts) >= FEWEST_OF_A_CLASS:
            return 0.5
        return recent

    @property
    def feature_map(self) -> FeatureMap:
        return self.elm.feature_map

    def merge(self, shared: Sums) -> Sums:
        """Add what was learned here to the workers' shared sums, and go on from the total.

        After `start` or `refit` the shared sums are void: pass an empty `Sums()`.
        """
        self.elm.rebase(total := shared + self.elm.unshared())
        self.unsaved = False
        return total

    def record(self) -> dict[str, Any]:
        """What a successor needs besides the feature map and the sums, as JSON values."""
        return self._oversight.record()

    def restore(
        self, feature_map: FeatureMap, sums: Sums, record: Mapping[str, Any] | None, since: int
    ) -> None:
        """Go on from a checkpoint. Whatever was learned here and not merged is dropped."""
        self._use(feature_map, sums)
        self._oversight.load(record or {})
        self.since, self.unsaved = since, False

    def _use(self, feature_map: FeatureMap, sums: Sums) -> None:
        self.elm = OnlineELM(feature_map, self.classes, sums)
        self.started, self.outdated = True, False
        self._examples, self._waiting = feature_map.rows, Waiting()

    def _threshold(self) -> float | None:
        """Between two classes: the batch model's threshold, or without one the base rate."""
        if self.positive is None:
            return None
        if self.model is not None and self.model.threshold is not None:
            return self.model.threshold
        counts = self.elm.counts
        return (counts[self.positive] + 1) / (sum(counts) + 2)

    def _widened(self, proba: Floats | None, rows: int) -> Floats:
        if proba is not None and proba.shape[1] == len(self.classes):
            return proba.copy()
        wide = np.full((rows, len(self.classes)), np.nan)
        if proba is not None:
            wide[:, : proba.shape[1]] = proba
            wide[:, proba.shape[1] :] = 0.0 * proba[:, :1]
        return wide

    def _parts(self, y: Codes) -> Iterator[slice]:
        """A step's rows, cut by what OS-ELM has learned when each part is asked for."""
        start = 0
        while len(y) - start > 1:
            labelled = np.flatnonzero(y[start : start + PART_ROWS] >= 0)
            allowed = max(1, int(sum(self.elm.counts) * GROWTH))
            size = int(labelled[allowed - 1]) + 1 if len(labelled) >= allowed else PART_ROWS
            yield slice(start, start := start + size)
        if start < len(y):
            yield slice(start, None)


def two_classes(risks: Floats, positive: int) -> Floats:
    """Both classes' probabilities from the positive one's."""
    return np.column_stack([1 - risks, risks] if positive else [risks, 1 - risks])
