"""Reasons for a prediction: the inputs that weighed most, their values, and which way they lie.

An input's weight is how far the answer's log odds fall when that input alone is given its typical
value. That needs only a model's predictions, so it serves every method, and a blend of them. It
says what the model reacted to, not what caused anything.
"""

import warnings
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from wearwire.features.events import AGAINST_USUAL, INTERVAL
from wearwire.features.history import AGE, FROM_USUAL, GAPS
from wearwire.features.inputs import CHUNK_CELLS, Floats, Indices, Inputs
from wearwire.features.layout import DIFFERENCE, LAST, SAMPLES
from wearwire.inference.steps import safe_log

MOST_REASONS = 3
# In log odds. An input that weighs less changes a risk by under one part in fifty.
LEAST_WEIGHT = 0.02


class Reason(NamedTuple):
    """`verb` says what `value` is of the input. A category has no `direction`."""

    input: str
    verb: str
    value: float | str
    direction: str | None
    weight: float

    def text(self, effect: str = "raises risk") -> str:
        """As in `spo2 is 84 (low, raises risk)`."""
        value = self.value
        if not isinstance(value, str):
            value = f"{value:.0f}" if 1e3 <= abs(value) < 1e15 else f"{value:.4g}"
        remarks = f"{self.direction}, {effect}" if self.direction else effect
        return f"{self.input} {self.verb} {value} ({remarks})"


def typical_example(inputs: Inputs, X: Floats) -> Floats:
    """An example with each number at its median, and each category at its commonest.

    The median of many windows would be a flat line, which no sensor gives, so a signal is the
    window of median spread, moved to the median level. Around events, which line up, it is not.
    """
    X = X[:: 1 + X.size // CHUNK_CELLS]
    flat = X.reshape(len(X), -1)
    with warnings.catch_warnings(action="ignore"):
        ordered = np.sort(flat, axis=0)
        typical = ordered[
            np.count_nonzero(ordered == ordered, axis=0) // 2, np.arange(flat.shape[1])
        ]
        for block in inputs.layout:
            cells = flat[:, block.columns]
            if _categories(inputs, block.source):
                codes = cells[~np.isnan(cells)].astype(np.intp)
                typical[block.columns] = np.bincount(codes).argmax() if len(codes) else np.nan
            elif block.is_signal and not inputs.events:
                levels, spreads = np.nanmean(cells, axis=1), np.nanstd(cells, axis=1)
                middle = spreads.argsort()[np.count_nonzero(~np.isnan(spreads)) // 2]
                shape = np.nan_to_num(cells[middle] - levels[middle])
                typical[block.columns] = shape + np.nanmedian(levels)
    return np.asarray(typical.reshape(X.shape[1:]))


def find_reasons(
    inputs: Inputs,
    typical: Floats,
    X: Floats,
    predict: Callable[[Floats], Floats],
    answers: Indices | None = None,
) -> list[list[Reason]]:
    """For each example, the measured inputs that did most for its answer, the weightiest first.

    `predict` gives each example's risk; or a probability for each class, and `answers` then holds
    the class to explain. It scores each example once for each of its measured inputs.
    """
    flat, usual = X.reshape(len(X), typical.size), typical.reshape(1, -1)
    blocks: list[dict[str, slice]] = [{} for _ in inputs.source_names]
    # Which values were measured, and when, stays as it is: a gap is no finding.
    owners = np.full(typical.size, -1)
    for block in inputs.layout:
        blocks[block.source][block.kind] = block.columns
        owners[block.columns] = -1 if block.kind in GAPS else block.source
    owners[np.isnan(usual[0])] = -1
    measured = np.column_stack([~np.isnan(flat[:, _values(own)]).all(axis=1) for own in blocks])

    def changes(wanted: Indices, from_typical: bool) -> Floats:
        """How the log odds move as each source alone goes to its typical value, or comes back."""
        # The last column changes no source, and so gives the log odds to compare with.
        odds = np.full((len(wanted), len(blocks) + 1), np.nan)
        places, sources = np.nonzero(np.column_stack([measured[wanted], np.ones(len(odds), bool)]))
        size = max(1, CHUNK_CELLS // typical.size)
        for start in range(0, len(places), size):
            own, changed = places[start : start + size], sources[start : start + size]
            trials, replaced = flat[rows := wanted[own]], owners == changed[:, None]
            replaced = (owners >= 0) & ~replaced if from_typical else replaced
            np.copyto(trials, usual, where=replaced & (trials == trials))
            chance = predict(trials.reshape(-1, *X.shape[1:]))
            chance = chance if answers is None else chance[np.arange(len(rows)), answers[rows]]
            odds[own, changed] = safe_log(chance) - safe_log(1 - chance)
        return np.asarray(odds[:, :-1] - odds[:, -1:])

    weights = -changes(np.arange(len(X)), from_typical=False)
    # In the clearest cases the other inputs keep the risk at its ceiling, whichever one is changed.
    unexplained = np.flatnonzero(~(weights >= LEAST_WEIGHT).any(axis=1))
    weights[unexplained] = changes(unexplained, from_typical=True)

    ranked = np.argsort(-weights, axis=1, kind="stable")[:, :MOST_REASONS]
    rows, ranks = np.nonzero(np.take_along_axis(weights, ranked, axis=1) >= LEAST_WEIGHT)
    found: list[list[Reason]] = [[] for _ in range(len(X))]
    for source in np.unique(ranked[rows, ranks]).tolist():
        own, name = rows[ranked[rows, ranks] == source], inputs.source_names[source]
        findings = _findings(blocks[source], _categories(inputs, source), flat[own], usual)
        for row, weight, finding in zip(own, weights[own, source].tolist(), findings, strict=True):
            found[row].append(Reason(name, *finding, weight))
    return [sorted(reasons, key=lambda reason: -reason.weight) for reasons in found]


def _categories(inputs: Inputs, source: int) -> tuple[str, ...] | None:
    return inputs.categories[source] if source < len(inputs.names) else None


def _values(blocks: dict[str, slice]) -> slice:
    """The cells that hold a source as it was measured."""
    return next(blocks[kind] for kind in (LAST, SAMPLES, INTERVAL) if kind in blocks)


def _findings(
    blocks: dict[str, slice], categories: tuple[str, ...] | None, flat: Floats, usual: Floats
) -> Iterator[tuple[str, float | str, str | None]]:
    """For each example, the way in which one source lies furthest from typical."""
    cells, typical = flat[:, _values(blocks)], usual[:, _values(blocks)]
    if categories:
        latest = cells[np.arange(len(cells)), -1 - (cells == cells)[:, ::-1].argmax(axis=1)]
        return (("is", categories[int(code)], None) for code in latest.tolist())
    # Each way is a verb, the values, how far they are off, and the words for below and above.
    with warnings.catch_warnings(action="ignore"):
        level = np.nanmean(cells, axis=1)
        ways = [("averages" if SAMPLES in blocks else "is", level, level - np.nanmean(typical))]
        words = [("low", "high")]
        if INTERVAL in blocks:
            ratio = flat[:, blocks[AGAINST_USUAL]][:, 0]
            ways, words = [("has an interval of", level, ratio - 1)], [("short", "long")]
        elif DIFFERENCE in blocks:
            off = np.sqrt(np.nanmean(np.square(flat[:, blocks[DIFFERENCE]]), axis=1))
            ways.append(("is off its usual shape by", off, off * np.inf))
            words.append(("unusual", "unusual"))
        elif SAMPLES in blocks:
            spread = np.nanstd(cells, axis=1)
            ways.append(("varies by", spread, spread - np.nanstd(typical)))
            words.append(("steady", "unsteady"))
        elif FROM_USUAL in blocks:
            ways.append(("is", level, flat[:, blocks[FROM_USUAL]][:, 0]))
            words.append(("falling", "rising"))
    offsets = np.nan_to_num([off for *_, off in ways])
    chosen, each = np.abs(offsets).argmax(axis=0), np.arange(len(flat))
    values, offsets = np.array([way[1] for way in ways])[chosen, each], offsets[chosen, each]
    earlier = flat[:, blocks[AGE]][:, 0] > 0 if AGE in blocks else np.zeros(len(flat), bool)
    return (
        ("was" if old else ways[way][0], value, words[way][off > 0] if off else None)
        for way, value, off, old in zip(
            *(array.tolist() for array in (chosen, values, offsets, earlier)), strict=True
        )
    )
