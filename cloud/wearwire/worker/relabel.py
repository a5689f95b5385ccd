"""Labels that come late, twice, corrected, or before their reading."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import inf

import numpy as np
from sqlalchemy import Connection

from wearwire.features.inputs import Floats
from wearwire.store import frames, label_rules, predictions
from wearwire.store.attribution import reading_times, subject_names
from wearwire.store.frames import Stored
from wearwire.store.label_rules import Rule
from wearwire.store.labels import current_labels, names_in, sent_labels
from wearwire.store.rows import in_parts
from wearwire.store.schemas import Schemas
from wearwire.store.sources import Source, SourceKey, Sources
from wearwire.wire.batch import Batch
from wearwire.wire.limits import MAX_NAME_BYTES
from wearwire.wire.schema import Role
from wearwire.worker import label_ranges
from wearwire.worker.cohort import Cohort
from wearwire.worker.failures import blame
from wearwire.worker.recall import Recalled, Texts, recall
from wearwire.worker.roster import Roster
from wearwire.worker.scoring import Group
from wearwire.worker.turn import Turn

LABELLER = "labeller"
_FRAMES_AT_ONCE = 256


def trespass(source: Source, labels: Batch) -> str | None:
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
    own = devices <= {source.device} and subjects <= {source.binding.subject}
    if not own and not source.device.startswith(LABELLER):
        return f"only a source whose name starts with {LABELLER!r} may label others' readings"
    return None


def reaches_others(turn: Turn) -> bool:
    """Whether these labels may touch readings in another worker's partitions or lessons."""
    batch = turn.batch
    return bool(((batch["device"] != turn.source.device) | batch.missing("label")).any())


@dataclass
class Relabelling:
    """Applies labels within one transaction. The last label to arrive is the one that stands."""

    db: Connection
    sources: Sources
    schemas: Schemas
    roster: Roster
    alone: bool

    def catch_up(self, group: Group) -> None:
        """Apply the labels that came before these readings did."""
        found: list[tuple[int, int, Rule]] = []
        for source in {turn.source for turn in group.turns if turn.source.has_rules}:
            ids = {turn.seq: turn.id for turn in group.turns if turn.source is source}
            for order, rule in label_rules.take_for_frames(self.db, source.id, list(ids)).items():
                assert rule.seq is not None
                found.append((order, ids[rule.seq], rule))
            source.has_rules = label_rules.any_for_source(self.db, source.id)
        stream = group.cohort.row.stream
        turns = {turn.id: turn for turn in group.turns}
        for subject in (subject for subject in group.subjects if subject.has_rules):
            new = [(turns[span.frame_id], span) for span in group.spans[subject.id]]
            found += label_ranges.matches(self.db, self.schemas, stream, subject.name, new)
        by_frame = defaultdict(list)
        for _, frame_id, rule in sorted(found):
            by_frame[frame_id].append(rule)
        self._apply(by_frame)

    def receive(self, turns: Sequence[Turn]) -> None:
        """Store frames of labels, apply them, and keep those that later readings may match."""
        frames.add(self.db, [turn.row() for turn in turns])
        rules = [pair for turn in turns for pair in self._rules(turn)]
        seqs = defaultdict(set)
        for source, rule in rules:
            if source is not None and rule.seq is not None and source.readings:
                seqs[source].add(rule.seq)
        ids = {source: frames.ids_of(self.db, source.id, some) for source, some in seqs.items()}
        by_frame, early = defaultdict(list), []
        for source, rule in rules:
            if source is None or rule.seq is None:
                matched = label_rules.frames_in_range(self.db, rule)
                early.append(rule._replace(frame_id=max(matched, default=None)))
                for frame_id in matched:
                    by_frame[frame_id].append(rule)
            elif rule.seq in ids.get(source, ()):
                by_frame[ids[source][rule.seq]].append(rule)
            elif rule.seq >= source.pruned_below:
                early.append(rule)
                source.has_rules = True
        label_rules.keep(self.db, early)
        self._apply(by_frame, trim=self.alone)

    def _rules(self, turn: Turn) -> list[tuple[Source | None, Rule]]:
        """Each row as a rule, with the source of the reading that it names, if it names one."""
        stream, batch = turn.source.stream, turn.batch
        labels, devices, subjects, runs = (
            names_in(batch, name).tolist() for name in ("label", "device", "subject", "run")
        )
        epochs, seqs, rows = (batch[name].tolist() for name in ("epoch", "seq", "row"))
        starts = np.where(np.isnan(batch["start"]), -inf, batch["start"]).tolist()
        ends = np.where(np.isnan(batch["end"]), inf, batch["end"]).tolist()
        keys = [SourceKey(stream, *spool) for spool in zip(devices, epochs, strict=True)]
        self.sources.load({key for key in keys if key.device is not None})
        rules: list[tuple[Source | None, Rule]] = []
        for at, (label, key) in enumerate(zip(labels, keys, strict=True)):
            if devices[at] is None:
                whose = {"stream": stream, "subject": subjects[at], "run": runs[at]}
                rules.append((None, Rule(label, **whose, start=starts[at], end=ends[at])))
            else:
                source = self.sources[key]
                rules.append((source, Rule(label, source.id, seqs[at], rows[at])))
        return rules

    def _apply(self, rules: Mapping[int, list[Rule]], trim: bool = False) -> None:
        """`rules` holds each frame's, by its id, in the order of their arrival."""
        for some in in_parts(rules, _FRAMES_AT_ONCE):
            groups = defaultdict(list)
            for frame in frames.with_ids(self.db, some):
                if frame.cohort_id is not None:
                    groups[frame.cohort_id, frame.digest].append(frame)
            for (cohort_id, _), stored in groups.items():
                sources = self.sources.with_ids({frame.source_id for frame in stored})
                labels = self._record(stored, rules, sources)
                cohort = self.roster.get(self.db, cohort_id)
                if trim:
                    self.roster.trim(self.db)
                if cohort.learner is None:
                    continue
                scored = [frame for frame in stored if frame.scored and frame.id in labels]
                # Errors made before the last drift say nothing about the models as they are now.
                fresh = [f.id for f in scored if f.received_at > (cohort.row.drifted_at or 0)]
                with blame(cohort):
                    for part in recall(self.db, self.schemas, cohort.learner.basis.inputs, scored):
                        new = np.array([labels[f][row] for f, row in part.keys], dtype=object)
                        self._learn(cohort, part, new, fresh, sources)

    def _record(
        self, stored: list[Stored], rules: Mapping[int, list[Rule]], sources: dict[int, Source]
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
                labels[frame.id], source = new, sources[frame.source_id]
                source.last_label = new[new != old][-1] or source.last_label
        frames.set_late_labels(self.db, {frame: new.tolist() for frame, new in labels.items()})
        return labels

    def _learn(
        self,
        cohort: Cohort,
        part: Recalled,
        new: Texts,
        fresh: list[int],
        sources: dict[int, Source],
    ) -> None:
        """Move examples from the labels that they had to the new ones."""
        keys, old = part.keys, part.labels
        moved = np.flatnonzero(old != new)
        predictions.relabel(self.db, [(*keys[at], new[at]) for at in moved])
        before, after = cohort.codes(self.db, old), cohort.codes(self.db, new)
        gained = (after >= 0).astype(int) - (before >= 0)
        for source in np.unique(part.sources).tolist():
            sources[source].learned += int(gained[part.sources == source].sum())
        if len(first := np.flatnonzero((gained > 0) & np.isin(part.frame_ids, fresh))):
            assert cohort.learner is not None
            scores = self._first_scores(cohort, part.X[first], [keys[at] for at in first])
            cohort.learner.observe(after[first], *scores)
        if self.alone and (gained < 0).any():
            cohort.gather(self.db)
        # What a drift made the learner forget is neither taken back nor learned again.
        kept = moved[part.frame_ids[moved] >= cohort.row.since_frame]
        cohort.swap(part.X[kept], before[kept], after[kept])
        lessons = defaultdict(list)
        for at in kept:
            lessons[keys[at][0]].append((keys[at][1], old[at], new[at]))
        cohort.note(self.db, list(lessons.items()))

    def _first_scores(
        self, cohort: Cohort, X: Floats, keys: list[tuple[int, int]]
    ) -> tuple[Floats | None, Floats]:
        """The batch and online probabilities of examples whose labels have not been learned.

        With no positive class a stored risk does not give them back, so they are worked out again.
        """
        assert cohort.learner is not None
        if (positive := cohort.row.positive) is None:
            return cohort.batch_proba(X), cohort.learner.predict(X).online
        risks = predictions.first_risks(self.db, list({frame for frame, _ in keys}))
        batch, online = np.array([risks[key] for key in keys], dtype=float).T
        return _both(batch, positive), _both(online, positive)


def _relabelled(old: Texts, rules: Sequence[Rule], batch: Batch, frame: Stored) -> Texts:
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
