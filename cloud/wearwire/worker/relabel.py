"""Labels that come late, twice, corrected, or before their reading."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import inf

import numpy as np
from sqlalchemy import Connection

from wearwire.features.inputs import Floats
from wearwire.store import frames, label_rules, predictions
from wearwire.store.frames import StoredFrame
from wearwire.store.label_rules import Rule
from wearwire.store.rows import in_parts
from wearwire.store.schemas import Schemas
from wearwire.store.spools import SpoolKey, SpoolRow, Spools
from wearwire.wire.attribution import (
    current_labels,
    names_in,
    reading_times,
    sent_labels,
    subject_names,
)
from wearwire.wire.batch import Batch
from wearwire.wire.limits import MAX_NAME_BYTES
from wearwire.wire.schema import Role
from wearwire.worker import label_ranges
from wearwire.worker.admitted import AdmittedFrame
from wearwire.worker.examples import StoredExamples, Texts, load_examples
from wearwire.worker.failures import blame
from wearwire.worker.model_group import ModelGroup
from wearwire.worker.registry import Registry
from wearwire.worker.scoring import Chunk

LABELLER = "labeller"
_FRAMES_AT_ONCE = 256


def authorization_error(spool: SpoolRow, labels: Batch) -> str | None:
    """Why this source may not send these labels, if it may not."""
    by_reading = ~labels.missing("device")
    if any(
        (labels[name][by_reading] < floor).any()
        for name, floor in (("epoch", -1), ("seq", 0), ("row", 0))
    ):
        return "a label for one reading needs its device, epoch, seq and row"
    if labels.missing("subject")[~by_reading].any():
        return "a label names a reading or a subject"
    devices, subjects = set(labels["device"][by_reading]), set(labels["subject"][~by_reading])
    if any(len(name.encode()) > MAX_NAME_BYTES for name in devices | subjects):
        return f"a name takes at most {MAX_NAME_BYTES} bytes"
    own = devices <= {spool.device} and subjects <= {spool.binding.subject}
    if not own and not spool.device.startswith(LABELLER):
        return f"only a source whose name starts with {LABELLER!r} may label others' readings"
    return None


def reaches_others(turn: AdmittedFrame) -> bool:
    """Whether these labels may touch readings in another worker's partitions or journal entries."""
    batch = turn.batch
    return bool(((batch["device"] != turn.spool.device) | batch.missing("label")).any())


@dataclass
class Relabelling:
    """Applies labels within one transaction. The last label to arrive is the one that stands."""

    db: Connection
    spools: Spools
    schemas: Schemas
    registry: Registry
    exclusive: bool

    def catch_up(self, chunk: Chunk) -> None:
        """Apply the labels that came before these readings did."""
        found: list[tuple[int, int, Rule]] = []
        for spool in {turn.spool for turn in chunk.turns if turn.spool.has_rules}:
            ids = {turn.seq: turn.id for turn in chunk.turns if turn.spool is spool}
            for order, rule in label_rules.take_for_frames(self.db, spool.id, list(ids)).items():
                assert rule.seq is not None
                found.append((order, ids[rule.seq], rule))
            spool.has_rules = label_rules.any_for_spool(self.db, spool.id)
        stream = chunk.group.row.stream
        turns = {turn.id: turn for turn in chunk.turns}
        for subject in (subject for subject in chunk.subjects if subject.has_rules):
            new = [(turns[span.frame_id], span) for span in chunk.spans[subject.id]]
            found += label_ranges.matches(self.db, self.schemas, stream, subject.name, new)
        by_frame = defaultdict(list)
        for _, frame_id, rule in sorted(found):
            by_frame[frame_id].append(rule)
        self._apply(by_frame)

    def receive(self, turns: Sequence[AdmittedFrame]) -> None:
        """Store frames of labels, apply them, and keep those that later readings may match."""
        frames.add(self.db, [turn.row() for turn in turns])
        rules = [pair for turn in turns for pair in self._rules(turn)]
        seqs = defaultdict(set)
        for spool, rule in rules:
            if spool is not None and rule.seq is not None and spool.readings:
                seqs[spool].add(rule.seq)
        ids = {spool: frames.ids_of(self.db, spool.id, some) for spool, some in seqs.items()}
        by_frame, early = defaultdict(list), []
        for spool, rule in rules:
            if spool is None or rule.seq is None:
                matched = label_rules.frames_in_range(self.db, rule)
                early.append(rule._replace(frame_id=max(matched, default=None)))
                for frame_id in matched:
                    by_frame[frame_id].append(rule)
            elif rule.seq in ids.get(spool, ()):
                by_frame[ids[spool][rule.seq]].append(rule)
            elif rule.seq >= spool.pruned_below:
                early.append(rule)
                spool.has_rules = True
        label_rules.keep(self.db, early)
        self._apply(by_frame, trim=self.exclusive)

    def _rules(self, turn: AdmittedFrame) -> list[tuple[SpoolRow | None, Rule]]:
        """Each row as a rule, with the spool of the reading that it names, if it names one."""
        stream, batch = turn.spool.stream, turn.batch
        labels, devices, subjects, runs = (
            names_in(batch, name).tolist() for name in ("label", "device", "subject", "run")
        )
        epochs, seqs, rows = (batch[name].tolist() for name in ("epoch", "seq", "row"))
        starts = np.where(np.isnan(batch["start"]), -inf, batch["start"]).tolist()
        ends = np.where(np.isnan(batch["end"]), inf, batch["end"]).tolist()
        keys = [SpoolKey(stream, *spool) for spool in zip(devices, epochs, strict=True)]
        self.spools.load({key for key in keys if key.device is not None})
        rules: list[tuple[SpoolRow | None, Rule]] = []
        for at, (label, key) in enumerate(zip(labels, keys, strict=True)):
            if devices[at] is None:
                whose = {"stream": stream, "subject": subjects[at], "run": runs[at]}
                rules.append((None, Rule(label, **whose, start=starts[at], end=ends[at])))
            else:
                spool = self.spools[key]
                rules.append((spool, Rule(label, spool.id, seqs[at], rows[at])))
        return rules

    def _apply(self, rules: Mapping[int, list[Rule]], trim: bool = False) -> None:
        """`rules` holds each frame's, by its id, in the order of their arrival."""
        for some in in_parts(rules, _FRAMES_AT_ONCE):
            chunks = defaultdict(list)
            for frame in frames.with_ids(self.db, some):
                if frame.group_id is not None:
                    chunks[frame.group_id, frame.digest].append(frame)
            for (group_id, _), stored in chunks.items():
                spools = self.spools.with_ids({frame.spool_id for frame in stored})
                labels = self._record(stored, rules, spools)
                group = self.registry.get(self.db, group_id)
                if trim:
                    self.registry.trim(self.db)
                if group.learner is None:
                    continue
                scored = [frame for frame in stored if frame.scored and frame.id in labels]
                # Errors made before the last drift say nothing about the models as they are now.
                fresh = [f.id for f in scored if f.received_at > (group.row.drifted_at or 0)]
                with blame(group):
                    for part in load_examples(
                        self.db, self.schemas, group.learner.basis.inputs, scored
                    ):
                        new = np.array([labels[f][row] for f, row in part.keys], dtype=object)
                        self._learn(group, part, new, fresh, spools)

    def _record(
        self,
        stored: list[StoredFrame],
        rules: Mapping[int, list[Rule]],
        spools: dict[int, SpoolRow],
    ) -> dict[int, Texts]:
        """Store the labels of each frame that these rules change, and return them by its id."""
        batch = frames.unpack(stored, self.schemas.of(self.db, stored[0].digest))
        standing = current_labels(sent_labels(batch), ((f.rows, f.late_labels) for f in stored))
        labels, start = {}, 0
        for frame in stored:
            part = slice(start, start := start + frame.rows)
            old = standing[part]
            new = _relabelled(old, rules[frame.id], batch.take(part), frame)
            if (new != old).any():
                labels[frame.id], spool = new, spools[frame.spool_id]
                spool.last_label = new[new != old][-1] or spool.last_label
        frames.set_late_labels(self.db, {frame: new.tolist() for frame, new in labels.items()})
        return labels

    def _learn(
        self,
        group: ModelGroup,
        part: StoredExamples,
        new: Texts,
        fresh: list[int],
        spools: dict[int, SpoolRow],
    ) -> None:
        """Move examples from the labels that they had to the new ones."""
        keys, old = part.keys, part.labels
        moved = np.flatnonzero(old != new)
        predictions.relabel(self.db, [(*keys[at], new[at]) for at in moved])
        before, after = group.codes(self.db, old), group.codes(self.db, new)
        gained = (after >= 0).astype(int) - (before >= 0)
        for spool in np.unique(part.spools).tolist():
            spools[spool].learned += int(gained[part.spools == spool].sum())
        if len(first := np.flatnonzero((gained > 0) & np.isin(part.frame_ids, fresh))):
            assert group.learner is not None
            scores = self._first_scores(group, part.X[first], [keys[at] for at in first])
            group.learner.observe(after[first], *scores)
        if self.exclusive and (gained < 0).any():
            group.gather(self.db)
        # What a drift made the learner forget is neither taken back nor learned again.
        kept = moved[part.frame_ids[moved] >= group.row.since_frame]
        group.swap(part.X[kept], before[kept], after[kept])
        journal = defaultdict(list)
        for at in kept:
            journal[keys[at][0]].append((keys[at][1], old[at], new[at]))
        group.note(self.db, list(journal.items()))

    def _first_scores(
        self, group: ModelGroup, X: Floats, keys: list[tuple[int, int]]
    ) -> tuple[Floats | None, Floats]:
        """The batch and online probabilities of examples whose labels have not been learned.

        With no positive class a stored risk does not give them back, so they are worked out again.
        """
        assert group.learner is not None
        if (positive := group.row.positive) is None:
            return group.batch_proba(X), group.learner.predict(X).online
        risks = predictions.first_risks(self.db, list({frame for frame, _ in keys}))
        batch, online = np.array([risks[key] for key in keys], dtype=float).T
        return _both(batch, positive), _both(online, positive)


def _relabelled(old: Texts, rules: Sequence[Rule], batch: Batch, frame: StoredFrame) -> Texts:
    new = old.copy()
    if any(rule.subject is not None for rule in rules):
        names, who = subject_names(batch, [frame.binding], np.zeros(len(batch), dtype=int))
        subjects = np.array(names, dtype=object)[who]
        seconds = reading_times(batch, frame.received_at)
        runs = names_in(batch, batch.schema.named(Role.RUN))
    for rule in rules:
        if rule.subject is None:
            assert rule.row is not None
            new[rule.row : rule.row + 1] = rule.label
        else:
            whose = (subjects == rule.subject) & (rule.run is None or runs == rule.run)
            inside = whose & (rule.start <= seconds) & (seconds <= rule.end)
            new[np.flatnonzero(inside[: rule.row])] = rule.label
    return new


def _both(risks: Floats, positive: int) -> Floats:
    """Two classes' probabilities from the positive one's."""
    return np.column_stack([1 - risks, risks] if positive else [risks, 1 - risks])
