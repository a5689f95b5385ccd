"""Floors for a model whose file holds none, from the medians and spreads in a scaler.

Without a floor, a heart rate of 0 can pass for a low risk. No ceiling is estimated, since a spread
that ignores spikes says nothing of how high ordinary bursts go.
"""

from dataclasses import replace

import numpy as np

from wearwire.features.encoding import MinMax, OneHot, Standardize
from wearwire.features.inputs import Floats, Inputs
from wearwire.features.layout import LAST, SAMPLES
from wearwire.features.window_features import SignalFeatures, SubwindowFeatures, WindowFeatures
from wearwire.inference.model import Model
from wearwire.inference.steps import Blend, Chain, Select, Step

NO_FLOORS = "This model's file holds no floors and no scaler, so a worker estimates its own."
# An input keeps to a level if its spread is at most this share of its median.
LEAST_SPREAD, MOST_SPREAD = 0.02, 1 / 3
# A floor lies this many spreads below the median, on a log scale. Without habits it lies deeper,
# since nothing then tells a vital sign from an age, and the young must stay in range.
DEPTH, DEPTH_WITHOUT_HABITS = 3.0, 4.5
# Input number `n` is probed with the value `_PROBE + n`, which only its levels pass on unchanged.
_PROBE = 10_000.25


def with_floors(model: Model) -> Model:
    """With the floors that its own scaler gives, or else with the note `NO_FLOORS`."""
    if (inputs := floored(model.inputs, model.predictor)) is None:
        return replace(model, notes=[*model.notes, NO_FLOORS])
    return replace(model, inputs=inputs)


def floored(inputs: Inputs, step: Step) -> Inputs | None:
    """With a floor for each input that keeps to a level. None if `step` has no scaler."""
    probe = np.full((1, int(np.prod(inputs.shape))), np.nan)
    for block in inputs.layout:
        if block.kind in (LAST, SAMPLES) and block.source in inputs.numeric:
            probe[:, block.columns] = _PROBE + block.source
    if not (found := _scalers(step, probe.reshape(1, *inputs.shape))[0]):
        return None
    probed, medians, spreads = np.hstack(found)
    depth, floors = DEPTH if inputs.habits else DEPTH_WITHOUT_HABITS, []
    for source in inputs.numeric:
        # A window has several levels, such as its mean and its minimum.
        own = np.abs(probed - _PROBE - source) < 0.01
        if own.any() and (medians[own] > 0).all():
            shares = np.maximum(spreads[own] / medians[own], LEAST_SPREAD)
            if shares.max() <= MOST_SPREAD:
                floor = (medians[own] * np.exp(-depth * shares)).min()
                floors.append((inputs.names[source], float(floor)))
    return replace(inputs, floors=tuple(floors))


def _scalers(step: Step, X: Floats) -> tuple[list[Floats], Floats | None]:
    """For each first scaler in a step, three rows: what reaches it, its medians and its spreads.

    With them comes the step's output, if it only arranges its input for a later one.
    """
    match step:
        case Standardize():
            return [np.stack([X[0], step.center, step.scale])], None
        case MinMax():
            return [np.stack([X[0], step.low + step.span / 2, step.span / 6])], None
        case OneHot() | Select() | WindowFeatures() | SignalFeatures():
            return [], step(X)
        case SubwindowFeatures():
            return _scalers(step.whole, X)
        case Blend():
            return [own for member in step.members for own in _scalers(member, X)[0]], None
        case Chain():
            for part in step.steps:
                found, arranged = _scalers(part, X)
                if arranged is None:
                    return found, None
                X = arranged
            return [], X
    return [], None
