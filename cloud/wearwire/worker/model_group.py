"""One model group's stream learner, kept in step with the store. The learner makes the decisions.

Workers share its sums through a checkpoint. Between checkpoints each worker writes a journal of
the labels that it has learned, so that another can learn them again if it dies.
"""

import logging
from collections import Counter
from dataclasses import replace
from math import inf

import numpy as np
from sqlalchemy import Connection

from wearwire.estimators.ridge_sums import Codes
from wearwire.features.inputs import Floats, Inputs
from wearwire.inference.alerts import AlertPolicy
from wearwire.inference.estimated_floors import early_floors, floors_from, medians_from
from wearwire.inference.model import Model, risk_of
from wearwire.inference.signal_quality import Range, training_habits, training_range
from wearwire.models import model_file
from wearwire.models.alert_choice import WEAK
from wearwire.models.online import FeatureMap, StreamLearner, Sums
from wearwire.models.online.feature_map import SETTLED_ROWS
from wearwire.store import frames, model_groups, spools, subjects, versions
from wearwire.store.model_groups import Changes, GroupRow
from wearwire.store.schemas import Schemas
from wearwire.wire.attribution import as_name
from wearwire.wire.batch import Batch
from wearwire.wire.errors import DataError
from wearwire.wire.limits import MAX_CLASSES
from wearwire.wire.schema import Role
from wearwire.worker import stream_classes
from wearwire.worker.examples import load_examples
from wearwire.worker.fits import Fit, Fits
from wearwire.worker.group_inputs import group_inputs, labels_are_sparse, plausible_medians
from wearwire.worker.recent_examples import RecentExamples
from wearwire.worker.settings import Settings
from wearwire.worker.stored_history import StoredHistory, codes_of
from wearwire.worker.stored_readings import Bookmarks, Texts

log = logging.getLogger(__name__)

# Among this many subjects or more, none is learned from more than so many times as often as the
# median one, once it is past its first readings.
FEWEST_SUBJECTS, MOST_SHARE, FREE_READINGS = 3, 4, 2000

# The share of positive readings that reach the threshold, where no model brings a policy.
UNTUNED_SENSITIVITY = 0.9


class ModelGroup:
    """A failed transaction leaves this ahead of the store, so the worker then discards it."""

    def __init__(
        self,
        row: GroupRow,
        schemas: Schemas,
        settings: Settings,
        worker: int,
        recent: RecentExamples,
    ) -> None:
        self.row = replace(row, model_version=None, map_version=0)
        self.learner = StreamLearner(
            (), None, settings.online, settings.seed, settings.forget, settings.blend
        )
        # Labelled examples of each class in the last checkpoint.
        self.counts: dict[str, int] = {}
        self._schemas, self._settings, self._worker = schemas, settings, worker
        # The last that this worker has put in the store's history of thresholds.
        self.noted_threshold = inf
        self._sums_version = 0
        self.bookmarks, self.recent = Bookmarks(), recent
        # A subject with more readings than this is learned from in part.
        self.fair_share = inf
        self._expected: tuple[Inputs, object, Range, Floats] | None = None
        self._fits = Fits(row.stream)

    def sync(self, db: Connection) -> None:
        """Load the classes, the batch model or the feature map, if they have changed."""
        old, row, learner = self.row, model_groups.get(db, self.row.id), self.learner
        self.row, learner.drifted_at = row, row.drifted_at or -inf
        learner.set_classes(row.classes, row.positive)
        if row.model_version is None:
            learner.model = None
        elif row.model_version != old.model_version:
            learner.set_model(model := model_file.loads(versions.file(db, row.model_version)))
            log.info("serving model version %d (%s)", row.model_version, model.method)
            for note in (note for note in model.notes if note.startswith(WEAK)):
                log.warning("%s", note)
            if self._settings.false_alerts is not None and not model.alert_options:
                log.warning("--false-alerts has no effect: this model's alerts are not tuned")
        if row.map_version != old.map_version:
            feature_map = FeatureMap.loads(model_groups.feature_map(db, row.id))
            saved, record = model_groups.checkpoint(db, row.id)
            learner.restore(feature_map, sums := Sums.loads(saved), record, row.since_frame)
            self.counts, self._sums_version = sums.counts, row.sums_version

    def codes(self, labels: Texts) -> Codes:
        """Each label's class, or -1."""
        return codes_of(self.row, labels)

    def meet(self, db: Connection, labels: Texts, instead_of: Texts | None = None) -> None:
        """Where no classes are declared, take in those of new labels, and count the strays."""
        if self.row.fixed:
            return
        new, old = Counter(labels.tolist()), Counter(() if instead_of is None else instead_of)
        del new[None], old[None]
        if all(self.row.code(label) >= 0 for label in (*new, *old)):
            return
        # The row's lock gives all workers the same classes in the same order.
        row = model_groups.lock(db, self.row.id)
        strays = Counter(row.strays) - old
        # A stray that has become common waits for `review`, which learns its earlier labels too.
        fresh = {label: count for label, count in new.items() if label not in (row.strays or ())}
        classes = stream_classes.with_labels(row.classes, self._learned, fresh, self._closed)
        row = replace(row, classes=classes)
        strays.update({label: count for label, count in new.items() if row.code(label) < 0})
        if strays and not row.strays:
            log.warning("stream %r has a label of no class, which is not learned", row.stream)
        self._set_classes(db, classes, strays)
        self.learner.set_classes(classes, self.row.positive)

    def _set_classes(self, db: Connection, classes: list[str], strays: Counter[str]) -> None:
        old, column = self.row, self._schemas.of(db, self.row.digest).named(Role.LABEL)
        positive = stream_classes.positive_of(classes, column or "")
        counted = dict(strays.most_common(MAX_CLASSES))
        self.row = model_groups.change(
            db, old.id, classes=classes, positive=positive, strays=counted
        )
        if old.positive is not None and positive is None:
            log.warning("stream %r has a third class, so no more alerts on risk", old.stream)

    @property
    def _learned(self) -> dict[str, int]:
        learner = self.learner
        counts = learner.elm.counts if learner.started else ()
        return dict(zip(learner.classes, counts, strict=False))

    @property
    def _closed(self) -> bool:
        return self.row.model_version is not None

    def inputs_for(self, batch: Batch) -> Inputs:
        """What the models read. Before the first example, these readings decide."""
        learner, settings = self.learner, self._settings
        if learner.started:
            return learner.feature_map.inputs
        if learner.model:
            return learner.model.inputs
        return group_inputs(self.row, batch, settings.window, settings.stride)

    def check_inputs(self, batch: Batch) -> Fit:
        """Whether these readings can be scored, and if not, why."""
        learner = self.learner
        if learner.model or learner.started:
            inputs = learner.model.inputs if learner.model else learner.feature_map.inputs
            return self._fits.of(inputs, batch, trained=bool(learner.model), growing=self._young)
        if not batch.schema.features:
            return False, None
        try:
            self.inputs_for(batch)
        except DataError as error:
            return False, str(error)
        return True, None

    def expectations(self, inputs: Inputs) -> tuple[Range, Floats]:
        """The range and the habits that readings are judged by."""
        learner, model = self.learner, self.learner.model
        # The feature map's inputs equal a batch model's, but may have an earlier one's range.
        inputs = model.inputs if model else inputs
        fitted = learner.feature_map if learner.started else None
        key = fitted, self.row.given_model
        if self._expected is None or self._expected[0] is not inputs or self._expected[1] != key:
            ranged = training_range(self._ranged(inputs, fitted))
            self._expected = inputs, key, ranged, training_habits(inputs)
        return self._expected[2:]

    def _ranged(self, inputs: Inputs, fitted: FeatureMap | None) -> Inputs:
        """Few rows show no range. Floors that training did not give come from the feature map."""
        model, settled = self.learner.model, bool(fitted and fitted.rows >= SETTLED_ROWS)
        known = bool(self.row.given_model or model.rows >= SETTLED_ROWS) if model else settled
        floors = dict(inputs.floors) if known else {}
        if not (known and inputs.extremes) and fitted and fitted.inputs == inputs:
            estimate = floors_from if settled else early_floors
            floors = estimate(fitted.inputs, fitted.prepare) | floors
        if fitted and not (model or inputs.medians):
            # An earlier release saved no medians with its feature map.
            medians = plausible_medians(medians_from(fitted.inputs, fitted.prepare))
            inputs = replace(inputs, medians=medians)
        extremes = inputs.extremes if known else ()
        return replace(inputs, extremes=extremes, floors=tuple(floors.items()))

    @property
    def _young(self) -> bool:
        """Whether the feature map is still to be fitted again, on whatever keys come."""
        learner = self.learner
        return not (learner.model or (learner.started and learner.feature_map.rows >= SETTLED_ROWS))

    def review(self, db: Connection, now: float) -> None:
        """What is decided every few seconds, in an exclusive transaction."""
        usual = subjects.usual_readings(db, self.row.id, FEWEST_SUBJECTS)
        self.fair_share = inf if usual is None else max(MOST_SHARE * usual, FREE_READINGS)
        if not self.learner.started:
            return
        row, inputs = self.row, self.learner.feature_map.inputs
        classes, strays = row.classes, Counter(row.strays)
        if row.positive is None and not self._schemas.of(db, row.digest).classes:
            classes = stream_classes.without_strays(classes, self._learned)
        elif strays:
            classes = stream_classes.with_labels(classes, self._learned, strays, self._closed)
        free = self._settings.stride is None and row.model_version is None
        sparse = free and labels_are_sparse(db, self._schemas, row.id, inputs)
        if classes == row.classes and not sparse:
            return
        before = self._learned_by_spool(db)
        if sparse:
            log.info("stream %r has sparse labels, so each reading now ends a window", row.stream)
            inputs = replace(
                inputs, stride=1, timed=inputs.timed and replace(inputs.timed, stride=0)
            )
            model_groups.change(db, row.id, stride=1, strays=None)
            # Labels that ended no window may be of classes that the stream has not met.
            for part, y in self._history(db).with_labels(inputs, 0):
                self.meet(db, part.labels[y < 0])
        elif classes != row.classes:
            code = replace(row, classes=classes).code
            strays.update(self._learned)
            self._set_classes(
                db, classes, +Counter({n: c for n, c in strays.items() if code(n) < 0})
            )
            model_groups.change(db, row.id, model_version=None, trained_rows=0)
        self._learn_again(db, inputs, now)
        after = self._learned_by_spool(db)
        spools.add_learned(db, {key: after[key] - before[key] for key in after | before})

    def _learn_again(self, db: Connection, inputs: Inputs, now: float) -> None:
        """Start from nothing, as every other worker will, and learn the stored labels."""
        feature_map, key = replace(self.learner.feature_map, inputs=inputs), self.row.id
        model_groups.save_feature_map(db, key, feature_map.dumps(), self.learner.since)
        model_groups.save_checkpoint(db, key, self._worker, Sums().dumps(), {}, None)
        self.sync(db)
        self.learner.outdated = True
        self.refit(db, now)

    def _history(self, db: Connection) -> StoredHistory:
        columns = len(self.learner.feature_map.inputs.names)
        return StoredHistory(db, self._schemas, self.row, columns, self.recent)

    def _learned_by_spool(self, db: Connection) -> Counter[int]:
        learner = self.learner
        return self._history(db).learned_by_spool(learner.feature_map.inputs, learner.since)

    def batch_proba(self, X: Floats) -> Floats | None:
        model = self.learner.model
        return None if model is None else proba_in_order(model, self.row, X)

    def served_risk(self, X: Floats) -> Floats:
        return risk_of(self.learner.predict(X, self.batch_proba(X)).served, self.row.positive)

    def tuned_policy(self) -> AlertPolicy | None:
        model = self.learner.model
        return model.alerts_within(self._settings.false_alerts) if model else None

    @property
    def can_tell_classes_apart(self) -> bool:
        """A learner that has met only well patients finds everybody well."""
        if self.learner.model is not None:
            return True
        met = np.count_nonzero(self.learner.elm.counts)
        return bool(met > 1 and (self.row.positive is None or self.alert_threshold() is not None))

    def alert_threshold(self) -> float | None:
        """The operator's, the model's, or else the learner's. None if there can be no alert yet."""
        settings, tuned = self._settings, self.tuned_policy()
        if self.row.positive is None:
            return None
        if settings.alert_threshold is not None:
            return settings.alert_threshold
        if tuned is not None and settings.sensitivity is None:
            return tuned.threshold
        return self.learner.alert_threshold(settings.sensitivity or UNTUNED_SENSITIVITY)

    def start(self, db: Connection, inputs: Inputs, X: Floats) -> None:
        self.learner.start(inputs, X)
        self._save_feature_map(db)

    def refit(self, db: Connection, now: float) -> None:
        before = self.learner.feature_map
        if cause := self.learner.refit(self._history(db), now):
            log.info(
                "stream %r has drifted in its %s; the online learner adapts by itself",
                self.row.stream,
                cause,
            )
            self.row = model_groups.change(db, self.row.id, drift=cause, drifted_at=now)
        if self.learner.feature_map is not before:
            self._save_feature_map(db)

    def journal(self, db: Connection, changes: Changes) -> None:
        """Record what has just been learned, in the transaction that brought the labels."""
        if changes:
            model_groups.add_to_journal(db, self.row.id, self._worker, changes)

    def replay_journal(self, db: Connection, changes: Changes) -> None:
        """Learn journal entries that are in the store but not in this learner."""
        whole = [frame for frame, rows in changes if rows is None]
        late: dict[tuple[int, int], list[tuple[str | None, str | None]]] = {}
        for frame, rows in changes:
            for row, old, new in rows or ():
                late.setdefault((frame, row), []).append((old, new))
        stored = frames.with_ids(db, {frame for frame, _ in changes})
        for part in load_examples(db, self._schemas, self.learner.feature_map.inputs, stored):
            sent = np.isin(part.frame_ids, whole) & ~part.left_out
            self.learner.learn(part.X[sent], self.codes(part.sent[sent]))
            swaps = [(at, *pair) for at, key in enumerate(part.keys) for pair in late.get(key, ())]
            if swaps:
                at, olds, news = np.array(swaps, dtype=object).T
                X = part.X[at.astype(int)]
                self.learner.learn(X, self.codes(news), instead_of=self.codes(olds))
        self.learner.unsaved = True

    def catch_up_with_others(self, db: Connection) -> None:
        """Learn all that other workers have learned, in an exclusive transaction."""
        if seized := model_groups.seize_journal(db, self.row.id, self._worker):
            self.replay_journal(db, seized)
        self.checkpoint(db)

    def checkpoint(self, db: Connection) -> None:
        """Add what this worker has learned to the shared sums, and go on from the total."""
        outdated = self.row.sums_version > self._sums_version
        if self.learner.started and (self.learner.unsaved or outdated):
            self._merge(db, Sums.loads(model_groups.checkpoint(db, self.row.id)[0]))

    def _save_feature_map(self, db: Connection) -> None:
        learner = self.learner
        model_groups.save_feature_map(db, self.row.id, learner.feature_map.dumps(), learner.since)
        self._merge(db, Sums())

    def _merge(self, db: Connection, shared: Sums) -> None:
        unsaved, total = self.learner.unsaved, self.learner.merge(shared)
        if unsaved:
            state = total.dumps(), self.learner.record(), self.alert_threshold()
            self.row = model_groups.save_checkpoint(db, self.row.id, self._worker, *state)
        self.counts, self._sums_version = total.counts, self.row.sums_version


def proba_in_order(model: Model, row: GroupRow, X: Floats) -> Floats:
    """A batch model's probabilities, in the order of a model group's classes."""
    proba = model.predict_proba(X)
    if list(model.classes) == row.classes:
        return proba
    return proba @ np.eye(len(row.classes))[[row.code(as_name(name)) for name in model.classes]]
