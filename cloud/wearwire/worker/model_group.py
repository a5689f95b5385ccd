"""One model group's models in a worker's memory, kept in step with the store."""

import logging
from collections.abc import Iterable
from dataclasses import replace

import numpy as np
from sqlalchemy import Connection

from wearwire.estimators.ridge_sums import Codes
from wearwire.features.inputs import Floats, Inputs
from wearwire.inference.model import Model, risk_of
from wearwire.models import model_file
from wearwire.models.online import FeatureMap, Learner, Sums, stale
from wearwire.models.online.learner import MOST_KEPT
from wearwire.store import frames, model_groups, versions
from wearwire.store.frames import StoredFrame
from wearwire.store.model_groups import Changes, GroupRow
from wearwire.store.schemas import Schemas
from wearwire.wire.attribution import as_name
from wearwire.worker.examples import (
    Texts,
    load_all_examples,
    load_examples,
    rows_for,
    stored_inputs,
)
from wearwire.worker.settings import Settings

log = logging.getLogger(__name__)

BASIS_EXAMPLES = 20_000


class ModelGroup:
    """The batch model that the store says to serve, and the online learner beside it.

    Both read the same inputs. A transaction that fails leaves this object ahead of the store,
    so the worker then throws it away.
    """

    def __init__(self, row: GroupRow, schemas: Schemas, settings: Settings, worker: int) -> None:
        self.row = replace(row, model_version=None, map_version=0)
        self.model: Model | None = None
        self.learner: Learner | None = None
        # Labelled examples of each class in the last checkpoint.
        self.counts: dict[str, int] = {}
        self._schemas, self._settings, self._worker = schemas, settings, worker
        self._unsaved = False
        self._examples = self._sums_version = 0
        self._drift: str | None = None

    def sync(self, db: Connection) -> None:
        """Take up a model, a feature map or classes that have changed in the store."""
        old, self.row = self.row, model_groups.get(db, self.row.id)
        version = self.row.model_version
        if version != old.model_version and version is not None:
            self.model = model_file.loads(versions.file(db, version))
            log.info("serving model version %d (%s)", version, self.model.method)
            if self.learner is not None:
                self.learner.forget_batch_record()
        if self.row.map_version != old.map_version:
            sums, record = model_groups.checkpoint(db, old.id)
            self._adopt(
                FeatureMap.loads(model_groups.feature_map(db, old.id)), Sums.loads(sums), record
            )
        self._follow_classes()

    @property
    def needs_basis(self) -> bool:
        """Before the first example, and when a new model reads other inputs."""
        if self.learner is None:
            return True
        return self.model is not None and self.model.inputs != self.learner.basis.inputs

    @property
    def needs_refit(self) -> bool:
        if self.learner is None:
            return False
        self._drift = self.learner.drift() or self._drift
        return bool(self._drift) or self.needs_basis or stale(self.learner.basis, self._examples)

    def codes(self, db: Connection, labels: Texts) -> Codes:
        """Each label's class, or -1. Where classes are added as they come, this adds them."""
        texts = labels.tolist()
        met = [text for text in dict.fromkeys(texts) if text is not None]
        if self.row.classes_with(met) != self.row.classes:
            old, self.row = self.row, model_groups.add_classes(db, self.row.id, met)
            if old.positive is not None and self.row.positive is None:
                log.warning("stream %r has a third class, so no more alerts on risk", old.stream)
            self._follow_classes()
        known = {text: self.row.code(text) for text in (*met, None)}
        return np.array([known[text] for text in texts], dtype=np.int64)

    def batch_proba(self, X: Floats) -> Floats | None:
        """The batch model's probabilities, in the order of this model group's classes."""
        if self.model is None:
            return None
        proba, classes = self.model.predict_proba(X), self.row.classes
        if list(self.model.classes) == classes:
            return proba
        columns = [self.row.code(as_name(name)) for name in self.model.classes]
        return proba @ np.eye(len(classes))[columns]

    def score(self, X: Floats, y: Codes) -> tuple[Floats | None, Floats, Floats]:
        """Batch, online and served probabilities. Then the labels are learned."""
        assert self.learner is not None
        batch = self.batch_proba(X)
        self._examples += len(X)
        self._unsaved = True
        return batch, *self.learner.step(X, y, batch)

    def served_risk(self, X: Floats) -> Floats:
        assert self.learner is not None
        return risk_of(self.learner.predict(X, self.batch_proba(X)).served, self.row.positive)

    def decide(self, served: Floats) -> Texts:
        """Each example's class. With no model, a risk above the base rate means positive."""
        names = np.array([*self.row.classes, None], dtype=object)
        if not self.row.classes:
            return np.full(len(served), None)
        codes = served.argmax(axis=1)
        if (positive := self.row.positive) is not None:
            if self.model is not None and self.model.threshold is not None:
                threshold = self.model.threshold
            else:
                cases = self.counts.get(self.row.classes[positive], 0)
                threshold = (cases + 1) / (sum(self.counts.values()) + 2)
            codes = np.where(served[:, positive] >= threshold, positive, 1 - positive)
        return names[np.where(np.isnan(served[:, 0]), -1, codes)]

    def alert_threshold(self) -> float | None:
        """The served risk that catches the target share of positives, if that is known yet."""
        if self.row.positive is None or self.learner is None:
            return None
        if self._settings.alert_threshold is not None:
            return self._settings.alert_threshold
        recent = self.learner.threshold_for(self._settings.sensitivity, self.row.positive)
        if recent is None and self.model is not None and self.model.positive is not None:
            return self.model.threshold_for(self._settings.sensitivity)
        return recent

    def note(self, db: Connection, changes: Changes) -> None:
        """Write down what has just been learned, in the transaction that brought the labels."""
        if changes:
            model_groups.add_to_journal(db, self.row.id, self._worker, changes)

    def relearn(self, db: Connection, changes: Changes) -> None:
        """Learn journal entries that are in the store but not in this learner."""
        assert self.learner is not None
        whole = [frame for frame, rows in changes if rows is None]
        late: dict[tuple[int, int], list[tuple[str | None, str | None]]] = {}
        for frame, rows in changes:
            for row, old, new in rows or ():
                late.setdefault((frame, row), []).append((old, new))
        stored = frames.with_ids(db, {frame for frame, _ in changes})
        for part in load_examples(db, self._schemas, self.learner.basis.inputs, stored):
            taught = np.isin(part.frame_ids, whole)
            self.learner.learn(part.X[taught], self.codes(db, part.sent[taught]))
            swaps = [(at, *pair) for at, key in enumerate(part.keys) for pair in late.get(key, ())]
            if swaps:
                at, old_labels, new_labels = np.array(swaps, dtype=object).T
                self.swap(
                    part.X[at.astype(int)], self.codes(db, old_labels), self.codes(db, new_labels)
                )
        self._unsaved = True

    def swap(self, X: Floats, old: Codes, new: Codes) -> None:
        """Move examples from one class to another, either of which may be none."""
        assert self.learner is not None
        self.learner.learn(X, new)
        self.learner.learn(X, old, sign=-1)
        self._unsaved = True

    def gather(self, db: Connection) -> None:
        """Learn all that other workers have learned, in an exclusive transaction.

        Sums from which an example is taken that they never held have no solution.
        """
        seized = model_groups.seize_journal(db, self.row.id, self._worker)
        if seized:
            self.relearn(db, seized)
        self.checkpoint(db)

    def checkpoint(self, db: Connection) -> None:
        """Add this worker's journal entries to the shared sums, and take up the other workers'."""
        news = self._unsaved or self.row.sums_version > self._sums_version
        if self.learner is not None and news:
            total = Sums.loads(model_groups.checkpoint(db, self.row.id)[0]) + self.learner.unsaved()
            self._settle(db, total, save=self._unsaved)

    def start(self, db: Connection, inputs: Inputs, X: Floats) -> None:
        """Give a new model group its first feature map."""
        self._rebuild(db, inputs, X, self.row.since_frame, [])

    def refit(self, db: Connection, now: float) -> None:
        """Fit a new feature map and learn the stored labels again."""
        assert self.learner is not None
        cause, self._drift = self._drift, None
        if cause:
            log.info("stream %r has drifted in its %s", self.row.stream, cause)
            self.row = model_groups.change(db, self.row.id, drift=cause, drifted_at=now)
            if not self._settings.forget:
                return
        row, since = self.row, self._first_kept(db, cause)
        inputs = self.model.inputs if self.model else self.learner.basis.inputs
        rows = rows_for(row, len(inputs.names), BASIS_EXAMPLES)
        # Retention may have left nothing to fit on. Such a feature map soon counts as stale.
        X: Floats = np.zeros((1, *inputs.shape))
        if recent := frames.latest(db, row.id, rows, labelled=False, since=since):
            inputs = inputs if self.model else stored_inputs(db, self._schemas, row, recent)
            found = load_all_examples(db, self._schemas, inputs, recent).X
            X = found if len(found) else X
        self._rebuild(db, inputs, X, since, frames.labelled_since(db, row.id, since))

    def _first_kept(self, db: Connection, cause: str | None) -> int:
        """The first frame whose labels a new feature map learns."""
        assert self.learner is not None
        row = self.row
        if not self._settings.forget:
            return row.since_frame
        examples = self.learner.rows_to_keep(cause) if cause else MOST_KEPT
        rows = rows_for(row, len(self.learner.basis.inputs.names), examples)
        # Counting from the last label keeps something to learn from when labels are slow.
        kept = frames.latest(db, row.id, rows, labelled=True, since=row.since_frame)
        full = sum(frame.rows for frame in kept) >= rows
        return kept[0].id if kept and (cause or full) else row.since_frame

    def _rebuild(
        self,
        db: Connection,
        inputs: Inputs,
        X: Floats,
        since: int,
        pages: Iterable[list[StoredFrame]],
    ) -> None:
        basis = FeatureMap.fit(inputs, X, self._settings.online, self._settings.seed)
        learner = self._adopt(basis, Sums(), self.learner.record() if self.learner else None)
        for page in pages:
            for part in load_examples(db, self._schemas, inputs, page):
                learner.learn(part.X, self.codes(db, part.labels))
        model_groups.save_feature_map(db, self.row.id, basis.dumps(), since)
        self._settle(db, learner.unsaved(), save=True)

    def _adopt(self, basis: FeatureMap, sums: Sums, record: dict[str, object] | None) -> Learner:
        row = self.row
        positive = row.positive if row.fixed else None
        self.learner = Learner(basis, row.classes, positive, sums, record)
        self.counts, self._examples, self._sums_version = sums.counts, basis.rows, row.sums_version
        self._drift, self._unsaved = None, False
        return self.learner

    def _settle(self, db: Connection, total: Sums, *, save: bool) -> None:
        """Go on from these sums, which hold all that this worker has learned."""
        assert self.learner is not None
        self.learner.rebase(total)
        if save:
            group_id, record = self.row.id, self.learner.record()
            model_groups.change(db, group_id, alert_threshold=self.alert_threshold())
            self.row = model_groups.save_checkpoint(
                db, group_id, self._worker, total.dumps(), record
            )
        self.counts, self._sums_version, self._unsaved = total.counts, self.row.sums_version, False

    def _follow_classes(self) -> None:
        if self.learner is not None:
            for name in self.row.classes[len(self.learner.classes) :]:
                self.learner.add_class(name)
