"""Learn: labels that come late, twice, corrected, or before their reading."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from math import inf

import numpy as np
from sqlalchemy import Connection

from wearwire.models.online.stream_learner import LabelChanges, two_classes
from wearwire.store import frames, label_rules, neighbours, predictions
from wearwire.store.frames import StoredFrame
from wearwire.store.label_rules import RangeLabel, ReadingLabel, Rule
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
from wearwire.wire.schema import Role
from wearwire.worker import label_ranges
from wearwire.worker.admission import AdmittedFrame
from wearwire.worker.examples import StoredExamples, load_examples, place_of
from wearwire.worker.failures import blame
from wearwire.worker.model_group import ModelGroup
from wearwire.worker.recording import Recorded
from wearwire.worker.registry import Registry
from wearwire.worker.stored_readings import Texts, by_subject, read

_FRAMES_AT_ONCE = 256


def reaches_others(frame: AdmittedFrame) -> bool:
    """Whether these labels may touch readings in another worker's partitions or journal entries."""
    batch = frame.batch
    return bool(((batch["device"] != frame.spool.device) | batch.missing("label")).any())


@dataclass
class Relabelling:
    """Applies labels within one transaction. The last label to arrive is the one that stands."""

    db: Connection
    spools: Spools
    schemas: Schemas
    registry: Registry
    exclusive: bool

    def apply_early(self, recorded: Recorded) -> None:
        """Apply the labels that came before these readings did."""
        found: list[tuple[int, int, Rule]] = []
        for spool in {frame.spool for frame in recorded.frames.values() if frame.spool.has_rules}:
            ids = {frame.seq: i for i, frame in recorded.frames.items() if frame.spool is spool}
            early = label_rules.take_for_frames(self.db, spool.id, list(ids))
            found += [(order, ids[rule.seq], rule) for order, rule in early.items()]
            spool.has_rules = label_rules.any_for_spool(self.db, spool.id)
        spans_by_name = defaultdict(list)
        for span in recorded.spans:
            if (subject := recorded.subjects[span.subject_id]).has_rules:
                spans_by_name[subject.name].append((recorded.frames[span.frame_id], span))
        stream = recorded.group.row.stream
        for name, new in spans_by_name.items():
            found += label_ranges.matches(self.db, self.schemas, stream, name, new)
        by_frame = defaultdict(list)
        for _, frame_id, rule in sorted(found):
            by_frame[frame_id].append(rule)
        self._apply(by_frame)

    def settle_targets(self, recorded: Recorded) -> None:
        """With a horizon, learn the earlier examples whose targets these readings have settled."""
        group = recorded.group
        if group.learner.started and group.learner.feature_map.inputs.horizon:
            with blame(group):
                new = recorded.frames.items()
                self._settle(group, [i for i, f in new if any(sent_labels(f.batch) != None)])  # noqa: E711

    def receive(self, admitted: Sequence[AdmittedFrame]) -> None:
        """Store frames of labels, apply them, and keep those that later readings may match."""
        frames.add(self.db, [frame.row(None, False, False, None) for frame in admitted])
        rules = [rule for frame in admitted for rule in self._rules(frame)]
        seqs = defaultdict(set)
        for rule in rules:
            if isinstance(rule, ReadingLabel):
                seqs[rule.spool_id].add(rule.seq)
        spools = self.spools.with_ids(seqs)
        ids = {i: frames.ids_of(self.db, i, seqs[i]) for i in seqs if spools[i].readings}
        by_frame: dict[int, list[Rule]] = defaultdict(list)
        early: list[Rule] = []
        for rule in rules:
            if isinstance(rule, RangeLabel):
                matched = label_rules.frames_in_range(self.db, rule)
                early.append(rule._replace(frame_id=max(matched, default=None)))
                for frame_id in matched:
                    by_frame[frame_id].append(rule)
            elif rule.seq in ids.get(rule.spool_id, ()):
                by_frame[ids[rule.spool_id][rule.seq]].append(rule)
            elif rule.seq >= spools[rule.spool_id].pruned_below:
                early.append(rule)
                spools[rule.spool_id].has_rules = True
        label_rules.keep(self.db, early)
        self._apply(by_frame, trim=self.exclusive)

    def _rules(self, frame: AdmittedFrame) -> Iterator[Rule]:
        stream, batch = frame.spool.stream, frame.batch
        labels, devices, subjects, runs = (
            names_in(batch, name).tolist() for name in ("label", "device", "subject", "run")
        )
        epochs, seqs, rows = (batch[name].tolist() for name in ("epoch", "seq", "row"))
        starts = np.where(np.isnan(batch["start"]), -inf, batch["start"]).tolist()
        ends = np.where(np.isnan(batch["end"]), inf, batch["end"]).tolist()
        keys = [SpoolKey(stream, *spool) for spool in zip(devices, epochs, strict=True)]
        self.spools.load({key for key in keys if key.device is not None})
        for at, label in enumerate(labels):
            if devices[at] is None:
                yield RangeLabel(label, stream, subjects[at], runs[at], starts[at], ends[at])
            else:
                yield ReadingLabel(label, self.spools[keys[at]].id, seqs[at], rows[at])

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
                if not group.learner.started:
                    continue
                scored = [frame for frame in stored if frame.scored and frame.id in labels]
                with blame(group):
                    inputs = group.learner.feature_map.inputs
                    if inputs.horizon:
                        self._settle(group, [frame.id for frame in scored])
                        continue
                    for part in load_examples(
                        self.db, self.schemas, inputs, scored, group.bookmarks
                    ):
                        new = np.array([labels[f][row] for f, row in part.keys], dtype=object)
                        if (moved := new != part.labels).any():
                            self._learn(group, part.take(moved), new[moved], spools)

    def _settle(self, group: ModelGroup, frame_ids: list[int]) -> None:
        """Bring up to date the targets that depend on these frames' labels."""
        inputs = group.learner.feature_map.inputs
        assert inputs.horizon is not None
        stored = {f.id: f for f in frames.with_ids(self.db, frame_ids) if f.scored}
        ends = {(frame.spool_id, frame.offset + frame.rows) for frame in stored.values()}
        for frame in list(stored.values()):
            if by_subject(inputs, frame.binding):
                names = set(read(self.db, self.schemas, inputs, [frame])[1].subjects.tolist())
            else:
                names = set() if (frame.spool_id, frame.offset) in ends else {None}
            for place in (place_of(frame, name) for name in names):
                earlier = neighbours.near(self.db, place, inputs.horizon.lookahead, later=False)
                stored |= {own.id: own for own in earlier}
        spools = self.spools.with_ids({frame.spool_id for frame in stored.values()})
        for part in load_examples(self.db, self.schemas, inputs, list(stored.values())):
            learned: dict[tuple[int, int], str | None] = {}
            for some in in_parts(np.unique(part.frame_ids).tolist()):
                learned |= predictions.labels(self.db, list(some))
            old = np.array([learned.get(key) for key in part.keys], dtype=object)
            if (moved := old != part.labels).any():
                self._learn(
                    group, replace(part, labels=old).take(moved), part.labels[moved], spools
                )

    def _record(
        self,
        stored: list[StoredFrame],
        rules: Mapping[int, list[Rule]],
        spools: dict[int, SpoolRow],
    ) -> dict[int, Texts]:
        """Store the labels of each frame that these rules change, and return them by its id."""
        batch = frames.unpack(self.db, self.schemas, stored)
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
        self, group: ModelGroup, part: StoredExamples, new: Texts, spools: dict[int, SpoolRow]
    ) -> None:
        """Move examples from the labels that they had to the new ones."""
        keys, old = part.keys, part.labels
        predictions.relabel(self.db, [(*key, name) for key, name in zip(keys, new, strict=True)])
        group.meet(self.db, new, instead_of=old)
        before, after = group.codes(old), group.codes(new)
        before[part.left_out] = after[part.left_out] = -1
        gained = (after >= 0).astype(int) - (before >= 0)
        for spool in np.unique(part.spools).tolist():
            spools[spool].learned += int(gained[part.spools == spool].sum())
        # Taking an example out of sums that never held it could leave them with no solution.
        if self.exclusive and (gained < 0).any():
            group.catch_up_with_others(self.db)
        first = predictions.first_risks(self.db, np.unique(part.frame_ids).tolist())
        whose, batch, online, served = np.array(
            [first.get(k, (0, *[None] * 3)) for k in keys], float
        ).T
        # Where a risk was withheld, the readings were not to be believed.
        trusted = ~np.isnan(served) | (np.isnan(batch) & np.isnan(online))
        if (positive := group.row.positive) is None:
            batch, online = group.batch_proba(part.X), None
        else:
            batch = two_classes(batch, positive)
        scored = part.frame_ids, part.received_at, batch, online, whose.astype(int), trusted
        journal = defaultdict(list)
        for at in group.learner.relabel(LabelChanges(part.X, before, after, *scored)):
            journal[keys[at][0]].append((keys[at][1], old[at], new[at]))
        group.journal(self.db, list(journal.items()))


def _relabelled(old: Texts, rules: Sequence[Rule], batch: Batch, frame: StoredFrame) -> Texts:
    new = old.copy()
    if any(isinstance(rule, RangeLabel) for rule in rules):
        names, who = subject_names(batch, [frame.binding], np.zeros(len(batch), dtype=int))
        subjects = np.array(names, dtype=object)[who]
        seconds = reading_times(batch, frame.received_at)
        runs = names_in(batch, batch.schema.named(Role.RUN))
    for rule in rules:
        if isinstance(rule, ReadingLabel):
            new[rule.row : rule.row + 1] = rule.label
        else:
            whose = (subjects == rule.subject) & (rule.run is None or runs == rule.run)
            inside = whose & (rule.start <= seconds) & (seconds <= rule.end)
            new[np.flatnonzero(inside[: rule.row])] = rule.label
    return new
