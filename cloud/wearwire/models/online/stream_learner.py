"""One stream's online learning: every decision, and no storage.

A worker and `play` drive it in the same way:

1. `start` on the first examples.
2. `step` on each frame, which scores it and only then learns its labels.
3. `relabel` when labels come late, or are corrected or withdrawn.
4. `refit` whenever `needs_refit`: the feature map is stale, or the stream has drifted.

Past examples are read through a `History`. Several workers each run a learner on their share of a
stream, and add up what they have learned through `merge`.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from wearwire.estimators.ridge_sums import Codes
from wearwire.features.inputs import Floats, Indices, Inputs
from wearwire.inference.elm import BLOCK_ROWS
from wearwire.inference.model import Model, decide
from wearwire.inference.threads import one_thread
from wearwire.models.online.drift import ERROR, INPUTS, DriftMonitor
from wearwire.models.online.feature_map import FeatureMap, stale
from wearwire.models.online.online_elm import SHORT_LAG, OnlineELM
from wearwire.models.online.reliability import FEWEST_OF_A_CLASS
from wearwire.models.online.served_risk import ServedRisk, errors
from wearwire.models.online.sums import Sums
from wearwire.models.online.waiting import Waiting

Mask = NDArray[np.bool_]

# A step is cut into parts, so that its later rows gain from this share more labels.
GROWTH = 1 / 8
# A feature map is fitted on this many of the latest examples.
MAP_EXAMPLES = 20_000
# After the error has moved, old labels mislead: keep the fewest blocks that can show a move. After
# the inputs have moved, old labels still hold, and it is the scaler that is out of date.
KEPT_BLOCKS = {"error": 5, "inputs": 8}
KEPT_AFTER_INPUTS = 20_000
MOST_KEPT = 200_000


class History(Protocol):
    """A stream's scored frames, numbered in rising order. `since` is the first frame to read."""

    def first_frame(self, examples: int, since: int) -> int:
        """Where the latest frames that have a label hold this many examples, or else `since`."""

    def latest(
        self, inputs: Inputs, examples: int, since: int, *, new_categories: bool
    ) -> tuple[Inputs, Floats]:
        """At least this many of the latest examples, or all, oldest first, and their inputs.

        With `new_categories`, the inputs take the categories that these examples show.
        """

    def labelled(self, inputs: Inputs, since: int) -> Iterable[tuple[Floats, Codes]]:
        """Every example that has a label, with the label that stands now, a part at a time."""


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
        self._kind, self._seed, self._forget, self._blend = kind, seed, forget, blend
        self.model: Model | None = None
        self.started = self.unsaved = self.outdated = self._recovering = False
        self.since, self.drifted_at = 0, -np.inf
        self._drift: str | None = None
        self._examples = self._labels_to_keep = 0
        self._load_record({})

    def set_classes(self, classes: Sequence[str], positive: int | None) -> None:
        """Follow the stream's classes, which gain new ones at the end. Else `restore` next."""
        grown = tuple(classes[: len(self.classes)]) == self.classes
        if self.started and grown and (added := classes[len(self.classes) :]):
            self.elm.add_classes(added)
            self._served, self._waiting = ServedRisk(), Waiting()
        self.classes, self.positive = tuple(classes), positive

    def set_model(self, model: Model) -> None:
        """Serve another batch model, of which the record so far says nothing."""
        self.model, self._waiting = model, Waiting()
        self._served.forget_batch()

    def start(self, inputs: Inputs, X: Floats) -> None:
        """Fit a feature map on these examples, with nothing learned under it."""
        self._use(FeatureMap.fit(inputs, X, self._kind, self._seed), Sums())
        (trial := self._served.trial).restart(self._served.curve.calibrate)
        # Go on as another worker will when it restores this state, but for the trial's evidence.
        self._load_record(self.record())
        self._served.trial, self.unsaved = trial, True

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
            served[part] = mixed = self._served.serve(batch[part], own)
            self._waiting.add(scaled, H, judged[part], subjects[part], batch[part], own, mixed)
            if waiting := self._waiting.take(min(self.elm.lag, SHORT_LAG)):
                self._watch(*waiting)
            self.elm.add(H, y[part])
        self._examples += len(X)
        self.unsaved = True
        return Scores(online, served, decide(served, self.positive, threshold))

    @one_thread
    def predict(self, X: Floats, batch_proba: Floats | None = None) -> Scores:
        """The scores that `step` would start with. Nothing is learned or recorded."""
        online = self.elm.proba(self.elm.hidden(X)[1])
        served = self._served.serve(self._widened(batch_proba, len(X)), online)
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
            self._try(H, new[rows], subjects[rows], batch[rows], online)
            if recent.any():
                served = self._served.serve(batch[rows], online)
                self._judge(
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
            self._drift
            or self.outdated
            or not self.can_score
            or stale(self.feature_map, self._examples)
        )

    def refit(self, history: History, now: float) -> str | None:
        """Fit a new feature map and learn past labels again; after a drift, only recent ones.

        Returns the drift's cause, "inputs" or "error", if there was one. With `forget` off a
        drift alone changes nothing, and `feature_map` stays the same object.
        """
        cause, self._drift = self._drift, None
        if cause:
            self.drifted_at = now
        if self._forget:
            self.since = history.first_frame(self._examples_to_keep(cause), self.since)
        elif not self.needs_refit:
            return cause
        inputs = self.model.inputs if self.model else self.feature_map.inputs
        inputs, X = history.latest(inputs, MAP_EXAMPLES, self.since, new_categories=not self.model)
        # Retention may have left nothing to fit on. Such a map soon counts as stale.
        self.start(inputs, X[-MAP_EXAMPLES:] if len(X) else np.zeros((1, *inputs.shape)))
        for X, y in history.labelled(inputs, self.since):
            self.elm.learn(X, y)
        return cause

    def alert_threshold(self, sensitivity: float) -> float | None:
        """The served risk that this share of recent positives reached, if that is known yet."""
        if self.positive is None:
            return None
        recent = self._served.outcomes.threshold_for(sensitivity, self.positive)
        if recent is None and self.model is not None and self.model.positive is not None:
            return self.model.threshold_for(sensitivity)
        # The record starts again after a drift, and alerts must not stop until it has filled.
        if recent is None and self.started and self.elm.counts.min() >= FEWEST_OF_A_CLASS:
            return 0.5
        return recent

    @property
    def online_weight(self) -> float:
        """OS-ELM's share of the served risk, where a batch model has scored too."""
        return self._served.trial.weight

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
        return {
            "blend": self._served.record(),
            "error": self._error.record(),
            # The inputs' reference is on this feature map's scale, and would be large.
            "inputs": {"block": self._inputs.block},
        }

    def restore(
        self, feature_map: FeatureMap, sums: Sums, record: Mapping[str, Any] | None, since: int
    ) -> None:
        """Go on from a checkpoint. Whatever was learned here and not merged is dropped."""
        self._use(feature_map, sums)
        self._load_record(record or {})
        self.since, self.unsaved = since, False

    def _use(self, feature_map: FeatureMap, sums: Sums) -> None:
        self.elm = OnlineELM(feature_map, self.classes, sums)
        self.started, self._examples, self._drift = True, feature_map.rows, None
        self.outdated = False

    def _load_record(self, record: Mapping[str, Any]) -> None:
        self._served = ServedRisk(record.get("blend"))
        self._served.trial.weight *= self._blend
        self._inputs = DriftMonitor(INPUTS, **record.get("inputs", {}))
        self._error = DriftMonitor(ERROR, **record.get("error", {}))
        self._scored = self._judged = 0
        self._waiting = Waiting()

    def _threshold(self) -> float | None:
        """Between two classes: the batch model's threshold, or without one the base rate."""
        if self.positive is None:
            return None
        if self.model is not None and self.model.threshold is not None:
            return self.model.threshold
        counts = self.elm.counts.tolist()
        return float((counts[self.positive] + 1) / (sum(counts) + 2))

    def _examples_to_keep(self, cause: str | None) -> int:
        if cause == "inputs":
            return min(max(KEPT_AFTER_INPUTS, KEPT_BLOCKS[cause] * self._inputs.block), MOST_KEPT)
        if cause == "error":
            examples_a_label = max(self._scored / max(self._judged, 1), 1.0)
            return min(int(self._labels_to_keep * examples_a_label), MOST_KEPT)
        return MOST_KEPT

    def _widened(self, proba: Floats | None, rows: int) -> Floats:
        wide = np.full((rows, len(self.classes)), np.nan)
        if proba is not None:
            wide[:, : proba.shape[1]] = proba
            wide[:, proba.shape[1] :] = 0.0 * proba[:, :1]
        return wide

    def _parts(self, y: Codes) -> Iterator[slice]:
        """A step's rows, cut by what OS-ELM has learned when each part is asked for."""
        start = 0
        while len(y) - start > 1:
            labelled = np.flatnonzero(y[start : start + BLOCK_ROWS] >= 0)
            allowed = max(1, int(self.elm.counts.sum() * GROWTH))
            size = int(labelled[allowed - 1]) + 1 if len(labelled) >= allowed else BLOCK_ROWS
            yield slice(start, start := start + size)
        if start < len(y):
            yield slice(start, None)

    def _watch(self, scaled: Floats, H: Floats, y: Codes, *scored: NDArray[Any]) -> None:
        """Take scored examples, with their subjects and their batch, online and served scores."""
        self._scored += len(y)
        if (known := y >= 0).any():
            rows = slice(None) if known.all() else known
            subjects, batch, online, served = (column[rows] for column in scored)
            self._try(H[rows], y[rows], subjects, batch, online)
            self._judge(y[rows], subjects, online, served)
        if self._inputs.update(np.concatenate([scaled, np.abs(scaled)], axis=1)):
            self._drift = self._drift or "inputs"

    def _try(self, H: Floats, y: Codes, subjects: Indices, batch: Floats, online: Floats) -> None:
        """Put OS-ELM on trial against the batch model, on examples whose labels have just come."""
        if self._blend and (both := ~np.isnan(batch[:, 0])).any():
            trial, examples = self._served.trial, (H, y, subjects, batch, online)
            scored = examples if both.all() else [array[both] for array in examples]
            trial.observe(*scored, calibrate=self._served.curve.calibrate)
            if trial.failed_for:
                self._drift_in_the_error(trial.failed_for)
        if self._recovering and self.online_weight and not self._drift:
            # The errors of the failing batch model would pass for usual, and hide the next drift.
            self._error, self._recovering = DriftMonitor(ERROR, self._error.block), False

    def _judge(self, y: Codes, subjects: Indices, online: Floats, served: Floats) -> None:
        """Enter scores whose labels have come in the record of errors."""
        self._served.observe(y, online, served, subjects)
        brier = np.square(errors(y, served)).sum(axis=1) / 2
        brier = brier[~np.isnan(brier)]
        self._judged += len(brier)
        if self._error.update(brier[:, None]):
            self._drift_in_the_error(KEPT_BLOCKS["error"] * self._error.detected_at)

    def _drift_in_the_error(self, labels_ago: int) -> None:
        self._drift, self._labels_to_keep, self._recovering = "error", labels_ago, True
        self._served.restart()
        self._served.trial.note_drift(labels_ago)


def two_classes(risks: Floats, positive: int) -> Floats:
    """Both classes' probabilities from the positive one's."""
    return np.column_stack([1 - risks, risks] if positive else [risks, 1 - risks])
