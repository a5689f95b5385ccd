"""Labels that come late, twice, corrected, or before their reading."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from sqlalchemy import Connection

from wearwire.models.inputs import Floats
from wearwire.store import frames, label_rules, predictions
from wearwire.store.attribution import reading_times, subject_names
from wearwire.store.cohorts import Changes
from wearwire.store.frames import Stored
from wearwire.store.label_rules import Rule
from wearwire.store.labels import current_labels, sent_labels, storable_texts
from wearwire.store.schemas import Schemas
from wearwire.store.sources import Source, SourceKey, Sources
from wearwire.wire.batch import Batch
from wearwire.wire.limits import MAX_NAME_BYTES
from wearwire.wire.schema import Role
from wearwire.worker.cohort import Cohort
from wearwire.worker.recall import Texts, recall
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
    own = devices <= {source.device} and subjects <= {source.subject or source.device}
    if not own and not source.device.startswith(LABELLER):
        return f"only a source whose name starts with {LABELLER!r} may label others' readings"
    return None


def reaches_others(turn: Turn) -> bool:
    """Whether these labels may touch readings in another worker's partitions."""
    return bool((turn.batch["device"] != turn.source.device).any())


@dataclass
class Relabelling:
    """Applies labels within one transaction. The last label to arrive is the one that stands."""

    db: Connection
    sources: Sources
    schemas: Schemas
    roster: Roster

    def catch_up(self, group: Group) -> None:
        """Apply the labels that came before these readings did."""
        rules: dict[int, Rule] = {}
        for source in {turn.source for turn in group.turns if turn.source.has_rules}:
            seqs = [turn.seq for turn in group.turns if turn.source is source]
            rules |= label_rules.take_for_frames(self.db, source.id, seqs)
            source.has_rules = label_rules.any_for_source(self.db, source.id)
        for subject in group.subjects:
            if subject.has_rules:
                span = float(group.seconds.min()), float(group.seconds.max())
                rules |= label_rules.for_subject(
                    self.db, group.cohort.row.stream, subject.name, *span
                )
        if rules:
            stored = frames.with_ids(self.db, [turn.id for turn in group.turns])
            self._apply([rules[order] for order in sorted(rules)], stored)

    def receive(self, turns: Sequence[Turn]) -> None:
        """Store frames of labels, apply them, and keep those that later readings may match."""
        frames.add(self.db, [turn.row() for turn in turns])
        rules = [rule for turn in turns for rule in self._rules(turn)]
        seqs: dict[int, set[int]] = {}
        in_ranges: set[int] = set()
        for rule in rules:
            if rule.source_id is None or rule.seq is None:
                in_ranges.update(label_rules.frames_in_range(self.db, rule))
            else:
                seqs.setdefault(rule.source_id, set()).add(rule.seq)
        found = [
            f for source, some in seqs.items() for f in frames.with_seqs(self.db, source, some)
        ]
        here = {(frame.source_id, frame.seq) for frame in found}
        early = [rule for rule in rules if (rule.source_id, rule.seq) not in here]
        label_rules.keep(self.db, early)
        for source in self.sources.with_ids({r.source_id for r in early if r.source_id}).values():
            source.has_rules = True
        found += frames.with_ids(self.db, in_ranges - {frame.id for frame in found})
        self._apply(rules, sorted(found))

    def _rules(self, turn: Turn) -> Iterable[Rule]:
        stream, batch = turn.source.stream, turn.batch
        texts = [
            storable_texts(batch, name).tolist() for name in ("label", "device", "subject", "run")
        ]
        numbers = [batch[name].tolist() for name in ("epoch", "seq", "row", "start", "end")]
        for label, device, subject, run, epoch, seq, row, start, end in zip(
            *texts, *numbers, strict=True
        ):
            if device is not None:
                yield Rule(label, self.sources[SourceKey(stream, device, epoch)].id, seq, row)
            else:
                start, end = (None if np.isnan(bound) else bound for bound in (start, end))
                yield Rule(label, stream=stream, subject=subject, run=run, start=start, end=end)

    def _apply(self, rules: Sequence[Rule], stored: Sequence[Stored]) -> None:
        by_frame: dict[tuple[int | None, int | None], list[tuple[int, Rule]]] = {}
        for order, rule in enumerate(rules):
            by_frame.setdefault((rule.source_id, rule.seq), []).append((order, rule))
        groups: dict[tuple[int, bytes], list[Stored]] = {}
        for frame in stored:
            if frame.cohort_id is not None:
                groups.setdefault((frame.cohort_id, frame.digest), []).append(frame)
        sources = self.sources.with_ids({frame.source_id for frame in stored})
        for (cohort_id, digest), group in groups.items():
            cohort = self.roster.get(self.db, cohort_id)
            for first in range(0, len(group), _FRAMES_AT_ONCE):
                some = group[first : first + _FRAMES_AT_ONCE]
                batch = frames.unpack(some, self.schemas.of(self.db, digest))
                late = ((frame.rows, frame.late_labels) for frame in some)
                standing, start = current_labels(sent_labels(batch), late), 0
                changes = {}
                for frame in some:
                    part = slice(start, start := start + frame.rows)
                    own = by_frame.get((frame.source_id, frame.seq), []) + by_frame.get(
                        (None, None), []
                    )
                    source, old = sources[frame.source_id], standing[part]
                    new = _relabelled(
                        old, [r for _, r in sorted(own)], batch.take(part), frame, source
                    )
                    if (new != old).any():
                        changes[frame.id] = (old, new)
                        source.last_label = new[new != old][-1] or source.last_label
                self._change(cohort, [f for f in some if f.id in changes], changes, sources)

    def _change(
        self,
        cohort: Cohort,
        stored: Sequence[Stored],
        labels: dict[int, tuple[Texts, Texts]],
        sources: dict[int, Source],
    ) -> None:
        """Record each frame's new labels, and move its examples from the old ones to them."""
        frames.set_late_labels(self.db, {f: new.tolist() for f, (_, new) in labels.items()})
        if cohort.learner is None:
            return
        scored = [frame for frame in stored if frame.scored]
        since_drift = [f.id for f in scored if f.received_at > (cohort.row.drifted_at or 0)]
        lessons: dict[int, list[tuple[int, str | None, str | None]]] = {}
        for part in recall(self.db, self.schemas, cohort.learner.basis.inputs, scored):
            keys = list(zip(part.frame_ids.tolist(), part.rows.tolist(), strict=True))
            old = part.labels
            new = np.array([labels[frame][1][row] for frame, row in keys], dtype=object)
            moved = np.flatnonzero(old != new)
            predictions.relabel(self.db, [(*keys[at], new[at]) for at in moved])
            before, after = cohort.codes(old), cohort.codes(new)
            gained = (after >= 0).astype(int) - (before >= 0)
            for source in np.unique(part.sources).tolist():
                sources[source].learned += int(gained[part.sources == source].sum())
            # What a drift made the learner forget is neither taken back nor learned again.
            kept = moved[part.frame_ids[moved] >= cohort.row.since_frame]
            cohort.swap_labels(part.X[kept], old[kept], new[kept])
            for at in kept:
                lessons.setdefault(keys[at][0], []).append((keys[at][1], old[at], new[at]))
            # Errors made before the last drift say nothing about the models as they are now.
            first = np.flatnonzero((gained > 0) & np.isin(part.frame_ids, since_drift))
            if len(first) and (positive := cohort.positive) is not None:
                risks = predictions.first_risks(self.db, np.unique(part.frame_ids).tolist())
                batch, online = np.array([risks[keys[at]] for at in first], dtype=float).T
                cohort.learner.observe(
                    after[first], _both(batch, positive), _both(online, positive)
                )
        changes: Changes = list(lessons.items())
        cohort.note(self.db, changes)


def _relabelled(
    old: Texts, rules: Sequence[Rule], batch: Batch, frame: Stored, source: Source
) -> Texts:
    new = old.copy()
    if any(rule.row is None for rule in rules):
        names, who = subject_names(batch, [source], np.zeros(len(batch), dtype=int))
        subjects, seconds = (
            np.array(names, dtype=object)[who],
            reading_times(batch, frame.received_at),
        )
        runs = storable_texts(batch, batch.schema.named(Role.RUN))
    for rule in rules:
        if rule.row is not None:
            new[rule.row : rule.row + 1] = rule.label
        elif rule.stream == source.stream:
            inside = (subjects == rule.subject) & (rule.run is None or runs == rule.run)
            inside &= (rule.start is None or seconds >= rule.start) & (
                rule.end is None or seconds <= rule.end
            )
            new[inside] = rule.label
    return new


def _both(risks: Floats, positive: int) -> Floats:
    """Two classes' probabilities from the positive one's."""
    return np.column_stack([1 - risks, risks] if positive else [risks, 1 - risks])
