"""Floors where training gave none: from a scaler, from the thresholds of trees, or from few rows.

Without a floor, a heart rate of 0 can pass for a low risk. No ceiling is estimated, since a spread
that ignores spikes says nothing of how high ordinary bursts go. Vital signs have critical
values at both ends, for which the same steps give a median.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from wearwire.features.encoding import MinMax, OneHot, Standardize
from wearwire.features.habits import LEVEL
from wearwire.features.inputs import Floats, Inputs
from wearwire.features.layout import LAST, SAMPLES
from wearwire.features.vitals import Medians, named_vital
from wearwire.features.window_features import SignalFeatures, SubwindowFeatures, WindowFeatures
from wearwire.inference.model import Model
from wearwire.inference.signal_quality import FULL
from wearwire.inference.steps import Blend, Chain, Select, Step
from wearwire.inference.trees import LARGEST, BoostedTrees, Trees

# An input keeps to a level if its spread is at most this share of its median.
LEAST_SPREAD, MOST_SPREAD = 0.02, 1 / 3
# A floor lies this many spreads below the median, on a log scale. Without habits it lies deeper,
# since nothing then tells a vital sign from an age, and the young must stay in range.
DEPTH, DEPTH_WITHOUT_HABITS = 3.0, 4.5
# Few rows, or the splits of trees, do not reach the lowest usual values. A floor is at most
# this share of the lowest that they show.
OF_THE_LOWEST = 0.8
# Fewer thresholds say nothing: a flag has one. Unless they are many, or their spread is as narrow
# as SpO2's, they may all lie among the ill, and a floor is at most this share of the lowest.
FEWEST_THRESHOLDS, MANY_THRESHOLDS, NARROW, OF_FEW_THRESHOLDS = 6, 30, 0.03, 0.5
NEARLY_FULL = 90
# Input number `n` is probed with the value `_PROBE + n`, which only its levels pass on unchanged.
_PROBE = 10_000.25


class _Level(NamedTuple):
    """`median` is NaN where a step does not show it, and `floor` 0 where there is no level."""

    median: float
    floor: float


def with_floors(model: Model) -> Model:
    """With the floors and the medians that its own steps give."""
    shown = _shown(model.inputs, model.predictor)
    floors = tuple((name, own.floor) for name, own in shown.items())
    return replace(model, inputs=replace(model.inputs, floors=floors, medians=_medians(shown)))


def with_medians(model: Model) -> Model:
    """Like `with_floors`, for a model that has its floors from training."""
    medians = medians_from(model.inputs, model.predictor)
    return replace(model, inputs=replace(model.inputs, medians=medians))


def medians_from(inputs: Inputs, step: Step) -> Medians:
    """Of the vital signs whose level a scaler or trees show."""
    return _medians(_shown(inputs, step)) if any(map(named_vital, inputs.names)) else ()


def floors_from(inputs: Inputs, scaler: Step) -> dict[str, float]:
    """A floor for each input that keeps to a level."""
    return {name: own.floor for name, own in _shown(inputs, scaler).items() if own.floor}


def early_floors(inputs: Inputs, scaler: Step) -> dict[str, float]:
    """From a stream's first rows, which may all be one subject's. Only a collapse is below them."""
    # One loose probe spoils an input's lowest value, but not its median.
    lowest = floors_from(inputs, scaler)
    for name, low, high in inputs.extremes:
        # An input that has not changed may be an age or a flag, or else SpO2 at rest.
        if 0 < LEVEL * high <= low and (low < high or NEARLY_FULL <= low <= FULL):
            lowest[name] = low
    return {name: OF_THE_LOWEST * value for name, value in lowest.items()}


def _medians(shown: dict[str, _Level]) -> Medians:
    known = (name for name, own in shown.items() if np.isfinite(own.median))
    return tuple((name, shown[name].median) for name in known if named_vital(name))


def _shown(inputs: Inputs, step: Step) -> dict[str, _Level]:
    """For each input that `step` knows about."""
    probe = np.full((1, int(np.prod(inputs.shape))), np.nan)
    numeric = set(inputs.numeric)
    for block in inputs.layout:
        if block.kind in (LAST, SAMPLES) and block.source in numeric:
            probe[:, block.columns] = _PROBE + block.source
    depth = DEPTH if inputs.habits else DEPTH_WITHOUT_HABITS
    found = _levels(step, probe.reshape(1, *inputs.shape), depth)[0]
    probed, medians, floors = np.hstack([np.empty((3, 0)), *found])
    unlevel = {name for name, low, high in inputs.extremes if not 0 <= low < high}
    shown = {}
    for source in inputs.numeric:
        # A window has several levels, such as its mean and its minimum.
        if (own := np.abs(probed - _PROBE - source) < 0.01).any():
            floor = 0 if (name := inputs.names[source]) in unlevel else floors[own].min()
            shown[name] = _Level(float(np.median(medians[own])), float(floor))
    return shown


def _levels(step: Step, X: Floats, depth: float) -> tuple[list[Floats], Floats | None]:
    """For each first scaler or trees in a step, three rows: what reaches it, medians, floors.

    With them comes the step's output, if it only arranges its input for a later one.
    """
    match step:
        case Standardize():
            return [np.stack([X[0], step.center, _below(step.center, step.scale, depth)])], None
        case MinMax():
            floors = _below(step.low + step.span / 2, step.span / 6, depth)
            return [np.stack([X[0], np.full_like(floors, np.nan), floors])], None
        case Trees():
            return [_below_splits([step], X)], None
        case BoostedTrees():
            return [_below_splits(step.by_class, X)], None
        case OneHot() | Select() | WindowFeatures() | SignalFeatures():
            return [], step(X)
        case SubwindowFeatures():
            return _levels(step.whole, X, depth)
        case Blend():
            return [own for member in step.members for own in _levels(member, X, depth)[0]], None
        case Chain():
            for part in step.steps:
                found, arranged = _levels(part, X, depth)
                if arranged is None:
                    return found, None
                X = arranged
            return [], X
    return [], None


def _below(medians: Floats, spreads: Floats, depth: float) -> Floats:
    shares = np.maximum(spreads / np.where(medians > 0, medians, np.nan), LEAST_SPREAD)
    return np.where(shares <= MOST_SPREAD, medians * np.exp(-depth * shares), 0)


def _below_splits(groves: Sequence[Trees], X: Floats) -> Floats:
    """A column's thresholds are a sample of its training values, which leans to the ill."""
    splits = np.hstack(
        [np.stack([t.features, t.thresholds])[:, np.diff(t.children)[:, 0] != 0] for t in groves]
    )
    columns, thresholds = splits[:, np.abs(splits[1]) < LARGEST]
    found = []
    for column in np.unique(columns):
        if len(own := np.unique(thresholds[columns == column])) >= FEWEST_THRESHOLDS:
            floor = _below_thresholds(own) if own[0] >= 0 else 0
            found.append((X[0, int(column)], np.median(own), floor))
    return np.reshape(found, (-1, 3)).T


def _below_thresholds(rising: Floats) -> float:
    low, median, high = np.quantile(rising, [0.25, 0.5, 0.75])
    spread = (high - low) / 1.349
    # A split that sets a loose probe apart says nothing of the level.
    lowest = rising[rising >= LEVEL * median][0]
    telling = len(rising) >= MANY_THRESHOLDS or spread <= NARROW * median
    most = lowest * (OF_THE_LOWEST if telling else OF_FEW_THRESHOLDS)
    return float(min(_below(median, spread, DEPTH_WITHOUT_HABITS), most))
