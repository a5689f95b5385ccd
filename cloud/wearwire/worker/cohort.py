"""One cohort's models in a worker's memory, kept in step with the store."""

import logging
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from sqlalchemy import Connection

from wearwire.estimators.ridge_sums import Codes
from wearwire.models import model_file
from wearwire.models.inputs import Floats, Inputs
from wearwire.models.model import Model, risk_of
from wearwire.models.online import Basis, Learner, Sums, stale
from wearwire.store import cohorts, frames, versions
from wearwire.store.cohorts import Changes, CohortRow
from wearwire.store.schemas import Schemas
from wearwire.wire.classes import conventional_pair
from wearwire.wire.limits import MAX_CLASSES
from wearwire.worker.recall import Texts, recall, recall_all, rows_for, stored_inputs
from wearwire.worker.settings import Settings

log = logging.getLogger(__name__)

BASIS_EXAMPLES = 20_000


class Cohort:
    """The batch model that the store says to serve, and the online learner beside it.

    Both read the same inputs. A transaction that fails leaves this object ahead of the store,
    so the worker then throws it away.
    """

    def __init__(self, row: CohortRow, schemas: Schemas, settings: Settings, worker: int) -> None:
        self.row = replace(row, model_version=None, basis_version=0)
        self.model: Model | None = None
        self.learner: Learner | None = None
        self.unsaved = False
        self._schemas, self._settings, self._worker = schemas, settings, worker
        self._saved_counts: dict[str, int] = {}
        self._examples = 0
        self._drift: str | None = None

    def sync(self, db: Connection) -> None:
        """Take up a model or a basis that has changed in the store."""
        old, row = self.row, cohorts.get(db, self.row.id)
        if row.model_version != old.model_version and row.model_version is not None:
            self.model = model_file.loads(versions.file(db, row.model_version))
            log.info("serving model version %d (%s)", row.model_version, self.model.method)
            if self.learner is not None:
                self.learner.forget_batch_record()
        if row.basis_version != old.basis_version:
            sums, record = cohorts.checkpoint(db, row.id)
            basis = Basis.loads(cohorts.basis(db, row.id))
            self._adopt(row, basis, Sums.loads(sums), record)
        # Another worker's sums are taken up only at a checkpoint.
        self.row = (
            row
            if row.basis_version != old.basis_version
            else replace(row, sums_version=old.sums_version)
        )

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

    @property
    def classes(self) -> tuple[str, ...]:
        return self.learner.classes if self.learner else tuple(self.row.classes)

    @property
    def positive(self) -> int | None:
        """The declared positive class, or else that of a conventional pair such as 0 and 1."""
        if self.row.fixed:
            return self.row.positive
        pair = conventional_pair(self.classes[0]) if len(self.classes) == 2 else None
        return self.classes.index(pair[1]) if pair and set(pair) == set(self.classes) else None

    @property
    def counts(self) -> dict[str, int]:
        """Labelled examples of each class in the last checkpoint."""
        return self._saved_counts

    def codes(self, labels: Texts) -> Codes:
        texts = labels.tolist()
        known = {text: self._code(text) for text in dict.fromkeys(texts)}
        return np.array([known[text] for text in texts], dtype=np.int64)

    def batch_proba(self, X: Floats) -> Floats | None:
        """The batch model's probabilities, in the order of this cohort's classes."""
        if self.model is None or self.learner is None:
            return None
        proba = self.model.predict_proba(X)
        if self.model.classes == self.classes:
            return proba
        columns = [self.learner.add_class(name) for name in self.model.classes]
        return proba @ np.eye(len(self.classes))[columns]

    def score(self, X: Floats, y: Codes) -> tuple[Floats | None, Floats, Floats]:
        """Batch, online and served probabilities. Then the labels are learned."""
        assert self.learner is not None
        batch = self.batch_proba(X)
        self._examples += len(X)
        self.unsaved = True
        return batch, *self.learner.step(X, y, batch)

    def served_risk(self, X: Floats) -> Floats:
        assert self.learner is not None
        return risk_of(self.learner.predict(X, self.batch_proba(X)).served, self.positive)

    def decide(self, served: Floats) -> Texts:
        """Each example's class. With no model, a risk above the base rate means positive."""
        names = np.array([*self.classes, None], dtype=object)
        if not self.classes:
            return np.full(len(served), None)
        codes = served.argmax(axis=1)
        if (positive := self.positive) is not None:
            if self.model is not None and self.model.threshold is not None:
                threshold = self.model.threshold
            else:
                cases = self.counts.get(self.classes[positive], 0)
                threshold = (cases + 1) / (sum(self.counts.values()) + 2)
            codes = np.where(served[:, positive] >= threshold, positive, 1 - positive)
        return names[np.where(np.isnan(served[:, 0]), -1, codes)]

    def alert_threshold(self) -> float | None:
        """The served risk that catches the target share of positives, if that is known yet."""
        if self.positive is None or self.learner is None:
            return None
        if self._settings.alert_threshold is not None:
            return self._settings.alert_threshold
        recent = self.learner.threshold_for(self._settings.sensitivity, self.positive)
        if recent is None and self.model is not None and self.model.positive is not None:
            return self.model.threshold_for(self._settings.sensitivity)
        return recent

    def note(self, db: Connection, changes: Changes) -> None:
        """Write down what has just been learned, in the transaction that brought the labels."""
        if changes:
            cohorts.add_lesson(db, self.row.id, self._worker, changes)
            self.unsaved = True
        if list(self.classes) != self.row.classes:
            target = {"classes": list(self.classes), "positive": self.positive}
            cohorts.change(db, self.row.id, **target)

    def relearn(self, db: Connection, changes: Changes) -> None:
        """Learn lessons that are in the store but not in this learner."""
        assert self.learner is not None
        whole = {frame for frame, rows in changes if rows is None}
        late: dict[tuple[int, int], list[tuple[str | None, str | None]]] = {}
        for frame, rows in changes:
            for row, old, new in rows or ():
                late.setdefault((frame, row), []).append((old, new))
        stored = frames.with_ids(db, {frame for frame, _ in changes})
        for part in recall(db, self._schemas, self.learner.basis.inputs, stored):
            taught = np.isin(part.frame_ids, list(whole))
            self.learner.learn(part.X[taught], self.codes(part.sent[taught]))
            keys = zip(part.frame_ids.tolist(), part.rows.tolist(), strict=True)
            swaps = [(at, *pair) for at, key in enumerate(keys) for pair in late.get(key, ())]
            if swaps:
                at, old_labels, new_labels = np.array(swaps, dtype=object).T
                self.swap_labels(part.X[at.astype(int)], old_labels, new_labels)
        self.unsaved = True

    def swap_labels(self, X: Floats, old: Texts, new: Texts) -> None:
        assert self.learner is not None
        self.learner.learn(X, self.codes(new))
        self.learner.learn(X, self.codes(old), sign=-1)

    def checkpoint(self, db: Connection) -> None:
        """Add this worker's lessons to the shared sums, and take up the other workers'."""
        stored = cohorts.get(db, self.row.id)
        if self.learner is None or not (
            self.unsaved or stored.sums_version > self.row.sums_version
        ):
            return
        total = Sums.loads(cohorts.checkpoint(db, self.row.id)[0]) + self.learner.unsaved()
        self.learner.rebase(total)
        self._saved_counts, self.row = total.counts, stored
        if self.unsaved:
            self._save(db, total)

    def start(self, db: Connection, inputs: Inputs, X: Floats) -> None:
        """Give a new cohort its first basis."""
        self._rebuild(db, inputs, X, [], self.row.since_frame)

    def refit(self, db: Connection, now: float) -> None:
        """Fit a new basis and learn the stored labels again; after a drift, only recent ones."""
        assert self.learner is not None
        cause, self._drift = self._drift, None
        row, columns = self.row, len(self.learner.basis.inputs.names)
        since = row.since_frame
        if cause:
            log.info("stream %r has drifted in its %s", row.stream, cause)
            self.row = cohorts.change(db, row.id, drift=cause, drifted_at=now)
            if not self._settings.forget:
                return
            keep = rows_for(row, columns, self.learner.rows_to_keep(cause))
            # Counting from the last label keeps something to learn from when labels are slow.
            kept = frames.latest(db, row.id, keep, labelled=True, since=since)
            since = kept[0].id if kept else since
        rows = rows_for(row, columns, BASIS_EXAMPLES)
        recent = frames.latest(db, row.id, rows, labelled=False, since=since)
        inputs = self.model.inputs if self.model else self.learner.basis.inputs
        X: Floats = np.zeros((0, *inputs.shape))
        if recent:
            inputs = inputs if self.model else stored_inputs(db, self._schemas, row, recent)
            X = recall_all(db, self._schemas, inputs, recent).X
        labelled = frames.latest(db, row.id, None, labelled=True, since=since)
        # Retention may have left nothing to fit on. Such a basis soon counts as stale.
        self._rebuild(db, inputs, X if len(X) else np.zeros((1, *inputs.shape)), labelled, since)

    def _rebuild(
        self,
        db: Connection,
        inputs: Inputs,
        X: Floats,
        labelled: Sequence[frames.Stored],
        since: int,
    ) -> None:
        basis = Basis.fit(inputs, X, self._settings.online, self._settings.seed)
        row = replace(self.row, classes=list(self.classes))
        learner = self._adopt(row, basis, Sums(), self.learner.record() if self.learner else None)
        for part in recall(db, self._schemas, inputs, labelled):
            learner.learn(part.X, self.codes(part.labels))
        total = learner.unsaved()
        learner.rebase(total)
        self._saved_counts = total.counts
        cohorts.save_basis(db, row.id, basis.dumps(), since)
        self._save(db, total)

    def _adopt(
        self, row: CohortRow, basis: Basis, sums: Sums, record: dict[str, object] | None
    ) -> Learner:
        self.learner = Learner(
            basis, row.classes, row.positive if row.fixed else None, sums, record
        )
        self._saved_counts, self._examples = sums.counts, basis.rows
        self._drift, self.unsaved = None, False
        return self.learner

    def _save(self, db: Connection, total: Sums) -> None:
        assert self.learner is not None
        cohorts.change(db, self.row.id, alert_threshold=self.alert_threshold())
        record = self.learner.record()
        self.row = cohorts.save_checkpoint(db, self.row.id, self._worker, total.dumps(), record)
        self.unsaved = False

    def _code(self, label: str | None) -> int:
        assert self.learner is not None
        if self.row.fixed or label is None:
            return self.row.code(label)
        if label not in self.classes and len(self.classes) >= MAX_CLASSES:
            return -1
        for name in () if self.classes else conventional_pair(label) or ():
            self.learner.add_class(name)
        return self.learner.add_class(label)
