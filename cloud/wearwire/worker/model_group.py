"""One model group's stream learner, kept in step with the store. The learner makes the decisions.

Workers share its sums through a checkpoint. Between checkpoints each worker writes a journal of
the labels that it has learned, so that another can learn them again if it dies.
"""

import logging
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from math import inf

import numpy as np
from sqlalchemy import Connection

from wearwire.estimators.ridge_sums import Codes
from wearwire.features.inputs import Floats, Inputs
from wearwire.inference.alerts import AlertPolicy
from wearwire.inference.model import Model, risk_of
from wearwire.models import model_file
from wearwire.models.alert_choice import WEAK
from wearwire.models.online import FeatureMap, StreamLearner, Sums
from wearwire.store import frames, model_groups, versions
from wearwire.store.model_groups import Changes, GroupRow
from wearwire.store.schemas import Schemas
from wearwire.wire.attribution import as_name
from wearwire.wire.batch import Batch
from wearwire.wire.classes import affirmed, categories, conventional, conventional_pair
from wearwire.wire.limits import MAX_CLASSES
from wearwire.wire.schema import Role
from wearwire.worker.examples import Texts, load_all_examples, load_examples, rows_for
from wearwire.worker.group_inputs import group_inputs, stored_inputs
from wearwire.worker.settings import Settings
from wearwire.worker.stored_readings import Bookmarks

log = logging.getLogger(__name__)

# The share of positive readings that reach the threshold, where no model brings a policy.
UNTUNED_SENSITIVITY = 0.9


class ModelGroup:
    """A failed transaction leaves this ahead of the store, so the worker then discards it."""

    def __init__(self, row: GroupRow, schemas: Schemas, settings: Settings, worker: int) -> None:
        self.row = replace(row, model_version=None, map_version=0)
        self.learner = StreamLearner((), None, settings.online, settings.seed, settings.forget)
        # Labelled examples of each class in the last checkpoint.
        self.counts: dict[str, int] = {}
        self._schemas, self._settings, self._worker = schemas, settings, worker
        self._sums_version = 0
        self.bookmarks = Bookmarks()

    def sync(self, db: Connection) -> None:
        """Load the classes, the batch model or the feature map, if they have changed."""
        old, row, learner = self.row, model_groups.get(db, self.row.id), self.learner
        self.row, learner.drifted_at = row, row.drifted_at or -inf
        learner.set_classes(row.classes, row.positive)
        if row.model_version is not None and row.model_version != old.model_version:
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

    def codes(self, db: Connection, labels: Texts) -> Codes:
        """Each label's class, or -1. Where classes are added as they come, this adds them."""
        texts = labels.tolist()
        met = [text for text in dict.fromkeys(texts) if text is not None]
        if _classes_with(old := self.row, met) != old.classes:
            # The row's lock gives all workers the same classes in the same order.
            classes = _classes_with(model_groups.lock(db, old.id), met)
            column = self._schemas.of(db, old.digest).named(Role.LABEL)
            harmful = conventional(classes, column or "")
            positive = affirmed(classes) if harmful is None else classes.index(harmful)
            self.row = model_groups.change(db, old.id, classes=classes, positive=positive)
            self.learner.set_classes(classes, positive)
            if old.positive is not None and positive is None:
                log.warning("stream %r has a third class, so no more alerts on risk", old.stream)
        known = {text: self.row.code(text) for text in (*met, None)}
        return np.array([known[text] for text in texts], dtype=np.int64)

    def inputs_for(self, batch: Batch) -> Inputs:
        """What the models read. Before the first example, these readings decide."""
        learner, settings = self.learner, self._settings
        if learner.started:
            return learner.feature_map.inputs
        if learner.model:
            return learner.model.inputs
        return group_inputs(self.row, batch, settings.window, settings.stride)

    def batch_proba(self, X: Floats) -> Floats | None:
        model = self.learner.model
        return None if model is None else proba_in_order(model, self.row, X)

    def served_risk(self, X: Floats) -> Floats:
        return risk_of(self.learner.predict(X, self.batch_proba(X)).served, self.row.positive)

    def tuned_policy(self) -> AlertPolicy | None:
        model = self.learner.model
        return model.alerts_within(self._settings.false_alerts) if model else None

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
        if cause := self.learner.refit(_StoredHistory(db, self._schemas, self), now):
            log.info("stream %r has drifted in its %s", self.row.stream, cause)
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
            sent = np.isin(part.frame_ids, whole)
            self.learner.learn(part.X[sent], self.codes(db, part.sent[sent]))
            swaps = [(at, *pair) for at, key in enumerate(part.keys) for pair in late.get(key, ())]
            if swaps:
                at, olds, news = np.array(swaps, dtype=object).T
                X = part.X[at.astype(int)]
                self.learner.learn(X, self.codes(db, news), instead_of=self.codes(db, olds))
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


@dataclass
class _StoredHistory:
    """The learner's `History`, read from the store. A frame's number is its id."""

    db: Connection
    schemas: Schemas
    group: ModelGroup

    def first_frame(self, examples: int, since: int) -> int:
        row = self.group.row
        rows = rows_for(row, len(self.group.learner.feature_map.inputs.names), examples)
        kept = frames.latest(self.db, row.id, rows, labelled=True, since=since)
        return kept[0].id if sum(frame.rows for frame in kept) >= rows else since

    def latest(
        self, inputs: Inputs, examples: int, since: int, *, new_categories: bool
    ) -> tuple[Inputs, Floats]:
        row = self.group.row
        rows = rows_for(row, len(inputs.names), examples)
        if not (stored := frames.latest(self.db, row.id, rows, labelled=False, since=since)):
            return inputs, np.empty(0)
        if new_categories:
            inputs = stored_inputs(self.db, self.schemas, stored, inputs)
        return inputs, load_all_examples(self.db, self.schemas, inputs, stored).X

    def labelled(self, inputs: Inputs, since: int) -> Iterator[tuple[Floats, Codes]]:
        bookmarks = Bookmarks()
        for page in frames.labelled_since(self.db, self.group.row.id, since):
            for part in load_examples(self.db, self.schemas, inputs, page, bookmarks):
                yield part.X, self.group.codes(self.db, part.labels)


def proba_in_order(model: Model, row: GroupRow, X: Floats) -> Floats:
    """A batch model's probabilities, in the order of a model group's classes."""
    proba = model.predict_proba(X)
    if list(model.classes) == row.classes:
        return proba
    return proba @ np.eye(len(row.classes))[[row.code(as_name(name)) for name in model.classes]]


def _classes_with(row: GroupRow, labels: Iterable[str]) -> list[str]:
    """A model group's classes once these labels have been met."""
    classes = list(row.classes)
    for label in () if row.fixed else labels:
        classes = classes or list(conventional_pair(label) or ())
        # A third class ends the alerts, so a pair takes one only if all three are numbers.
        stray = affirmed(classes) is not None and not (label + classes[0]).isdecimal()
        new = categories(tuple(classes)).find(label) is None
        if new and not stray and len(classes) < MAX_CLASSES:
            classes.append(label)
    return classes
