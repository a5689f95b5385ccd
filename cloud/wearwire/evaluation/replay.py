"""Held-out subjects as a worker would meet them: every example in order, labelled or not."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from wearwire.evaluation.metrics import Floats, Index
from wearwire.evaluation.results import Comparison
from wearwire.features.extractor import Extractor
from wearwire.features.inputs import CHUNK_CELLS, Indices
from wearwire.features.readings import Mask
from wearwire.inference.alerts import AlertPolicy, first_rows
from wearwire.inference.signal_quality import judge_table, withheld
from wearwire.models.dataset import labels_of
from wearwire.models.episodes import Alerts, Episodes, timeline_of
from wearwire.wire.batch import Batch
from wearwire.wire.schema import Role


class Replay(NamedTuple):
    """For each row of the episodes' timeline: its fold, its bootstrap unit, its time, its row in
    the data, each method's risk, and what `signal_quality` says of it.
    """

    episodes: Episodes
    folds: Index
    units: Index
    seconds: Floats
    rows: Index
    risks: dict[str, Floats]
    unusable: Mask
    doubtful: Mask

    def alerts(self, method: str, policies: Sequence[AlertPolicy]) -> Alerts:
        """Each fold's subjects go through that fold's policy, less what a worker withholds."""
        timeline, rows, raised = self.episodes.timeline, [], []
        for fold, policy in enumerate(policies):
            own = np.flatnonzero(self.folds == fold)
            risks = self.risks[method][own]
            high = risks >= policy.threshold
            risks[withheld(self.unusable[own], self.doubtful[own], high)] = np.nan
            changes = policy.run(self.seconds[own], risks, timeline.subject[own])
            rows.append(own[changes.rows])
            raised.append(changes.raised)
        order = np.argsort(joined := np.concatenate(rows))
        return Alerts.of(timeline, joined[order], np.concatenate(raised)[order])


def replay(comparison: Comparison, source: Iterable[Batch]) -> Replay:
    """`source` gives the rows that the examples were made from."""
    data, tested = comparison.data, comparison.rows
    assert data.seconds is not None
    # Some examples had no target, or were completed by later readings than their own.
    if data.left_out or data.inputs.events:
        found, risks = _score_every_example(comparison, source)
    else:
        found = {"folds": comparison.fold, "units": comparison.units, "rows": data.rows[tested]}
        found |= {"seconds": data.seconds[tested], "y": data.y[tested]}
        found["subjects"] = None if data.subjects is None else data.subjects[tested]
        found |= _judge_tested(comparison, source)
        results = comparison.results.items()
        risks = {name: result.predictions.proba[:, data.positive] for name, result in results}
    timeline, order = timeline_of(found["subjects"], found["folds"], found["seconds"])
    y, folds, units, seconds, rows = (
        found[name][order] for name in ("y", "folds", "units", "seconds", "rows")
    )
    horizon = data.inputs.horizon.seconds if data.inputs.horizon else None
    episodes = Episodes(timeline, np.where(y < 0, y, y == data.positive), horizon)
    risks = {name: own[order] for name, own in risks.items()}
    verdicts = found["unusable"][order], found["doubtful"][order]
    return Replay(episodes, folds, units, seconds, rows, risks, *verdicts)


def _judge_tested(comparison: Comparison, source: Iterable[Batch]) -> dict[str, Any]:
    data, first = comparison.data, 0
    inputs, rows = data.inputs, data.rows[comparison.rows]
    unusable, doubtful = np.zeros((2, len(rows)), bool)
    size = max(1, CHUNK_CELLS // data.X[0].size)
    for batch in source:
        start, stop = rows.searchsorted([first, first + len(batch)]).tolist()
        if start < stop:
            quality = judge_table(inputs, batch, cases=False)
            for at in range(start, stop, size):
                part = slice(at, min(at + size, stop))
                X, own = data.X[comparison.rows[part]], rows[part] - first
                unusable[part] = quality.unusable(inputs, X, own)
                doubtful[part] = quality.doubtful(inputs, own)
        first += len(batch)
    return {"unusable": unusable, "doubtful": doubtful}


def _score_every_example(
    comparison: Comparison, source: Iterable[Batch]
) -> tuple[dict[str, Any], dict[str, Floats]]:
    data, extractor = comparison.data, Extractor(comparison.data.inputs)
    found: dict[str, list[Any]] = defaultdict(list)
    risks: dict[str, list[Floats]] = defaultdict(list)
    for batch in source:
        first, y, seconds = extractor.seen, labels_of(batch)[0], batch.seconds()
        assert seconds is not None
        name = batch.schema.named(Role.SUBJECT)
        starts = first + (first_rows(batch.levels(name)[1]) if name else np.arange(1))
        subjects = starts.repeat(np.diff(starts, append=first + len(batch)))
        folds, units = _folds_and_units(comparison, starts, first + len(batch))
        quality = judge_table(data.inputs, batch, cases=False)
        for X, rows, ready in extractor.chunks(batch, only=first + np.flatnonzero(folds >= 0)):
            found["unusable"].append(quality.unusable(data.inputs, X, ready - first))
            found["doubtful"].append(quality.doubtful(data.inputs, ready - first))
            columns = {"folds": folds, "units": units, "seconds": seconds, "y": y}
            for key, column in (columns | {"subjects": subjects}).items():
                found[key].append(column[rows - first])
            found["rows"].append(rows)
            for method, result in comparison.results.items():
                own = X if result.score_values is None else result.score_values[rows, None]
                risks[method].append(scored := np.empty(len(rows)))
                for fold, model in enumerate(result.models):
                    held_out = folds[rows - first] == fold
                    scored[held_out] = model.predict_proba(own[held_out])[:, data.positive]
    return (
        {key: np.concatenate(parts) for key, parts in found.items()},
        {method: np.concatenate(parts) for method, parts in risks.items()},
    )


def _folds_and_units(comparison: Comparison, starts: Indices, stop: int) -> tuple[Index, Index]:
    """A row goes with its subject's last labelled example, or else first. -1 is not held out.

    `starts` are the first rows of a batch's subjects, and `stop` is where it ends.
    """
    data, sizes = comparison.data, np.diff(starts, append=stop)
    folds, units = np.full((2, len(data) + 1), -1)
    folds[comparison.rows], units[comparison.rows] = comparison.fold, comparison.units
    lowest = data.rows.searchsorted(starts).repeat(sizes)
    beyond = data.rows.searchsorted(starts + sizes).repeat(sizes)
    nearest = np.maximum(data.rows.searchsorted(np.arange(starts[0], stop), "right") - 1, lowest)
    nearest[lowest == beyond] = len(data)
    folds, units = folds[nearest], units[nearest]
    if comparison.split == "subject" and len(comparison.trained) > 1:
        # No model has learned from a subject with no target at all, so any fold may serve it.
        alone = np.flatnonzero(lowest == beyond)
        folds[alone] = np.arange(len(starts)).repeat(sizes)[alone] % len(comparison.trained)
        units[alone] = comparison.units.max() + 1 + starts.repeat(sizes)[alone]
    return folds, units
