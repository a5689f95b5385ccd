"""Fit the step that turns windows and events into what the CNN-GRU reads. It sees no label."""

import numpy as np

from wearwire.features.encoding import Standardize
from wearwire.features.inputs import Floats, Inputs
from wearwire.features.signal_sequence import SignalSequence, bands_and_samples
from wearwire.inference.steps import Chain, Select, Step
from wearwire.models.inputs import MAX_FIT_CELLS, fit_scaling, robust_scale, signal_bounds


def fit_signal_sequence(
    inputs: Inputs, X: Floats
) -> tuple[Step, dict[str, tuple[int, ...]]] | None:
    """The step, and the network's `sequence` and `signals` for it. None if there is no signal."""
    X = X[:: 1 + X.size // MAX_FIT_CELLS]
    X = X.reshape(len(X), -1)
    signals, known = signal_bounds(inputs), (*inputs.categories, None)
    if not len(signals):
        return None
    others = [b for b in inputs.layout if not b.is_signal or known[b.source] is not None]
    cells = {range(X.shape[1])[block.columns][-1]: known[block.source] for block in others}

    context: list[Step] = [Select(np.array([*cells], dtype=np.intp))]
    if cells:
        table = Inputs(tuple(map(str, cells)), tuple(cells.values()))
        context.append(fit_scaling(table, context[0](X)))
    bands, samples = bands_and_samples(X, signals)
    # One scale for all steps, or a steady signal would seem to change.
    band_scale = Standardize(*robust_scale(bands.reshape(-1, bands.shape[2])))
    # The size of a livelier window than most, which a few artefacts do not move.
    size = np.quantile(samples.std(axis=1), 0.9, axis=0)
    sample_scale = Standardize(np.zeros(len(size)), np.where(size > 0, size, 1.0))
    step = SignalSequence(signals, band_scale, sample_scale, Chain(context))
    steps, features = bands.shape[1:]
    sequence = steps, features + step.context(X[:1]).shape[1]
    return step, {"sequence": sequence, "signals": samples.shape[1:]}
