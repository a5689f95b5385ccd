"""The fixed part of the online model. Sums hold only under the feature map that made them."""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Self

import numpy as np

from wearwire.estimators.hidden_layers import ONE_LAYER, THREE_LAYERS, draw_layers, usual_sizes
from wearwire.estimators.ridge_sums import to_grid
from wearwire.features.inputs import Floats, Inputs
from wearwire.inference import serialization
from wearwire.inference.elm import activations, width
from wearwire.inference.reasons import typical_example
from wearwire.inference.steps import Step
from wearwire.models.inputs import fit_scaling
from wearwire.wire.errors import DataError

KINDS = {"os-elm": ONE_LAYER, "deep-os-elm": THREE_LAYERS}
# A scaler fitted on this many rows is kept until the stream drifts.
SETTLED_ROWS = 2048
# So many rows of products stay in the processor's cache.
CACHED_ROWS = 128


@dataclass(frozen=True, eq=False)
class FeatureMap:
    """An encoder, a scaler and hidden layers, with the number of `rows` that fitted them.

    With `rounded` activations, sums are exact and twice as quick. Maps that were saved without
    that field keep their full precision, so that their rows can still be taken back.
    """

    inputs: Inputs
    kind: str
    prepare: Step
    layers: list[Floats]
    typical: Floats
    rows: int
    rounded: bool = False

    @classmethod
    def fit(cls, inputs: Inputs, X: Floats, kind: str = "os-elm", seed: int = 0) -> Self:
        """Needs no labels, and works from one example."""
        if kind not in KINDS:
            raise DataError(f"the online learner is {' or '.join(KINDS)}, not {kind!r}")
        if not len(X):
            raise DataError("the online learner needs at least one reading to start from")
        prepare = fit_scaling(inputs, X)
        columns = prepare(X[:1]).shape[1]
        layers = draw_layers(
            columns, usual_sizes(columns, KINDS[kind]), np.random.RandomState(seed)
        )
        return cls(inputs, kind, prepare, layers, typical_example(inputs, X), len(X), rounded=True)

    @cached_property
    def width(self) -> int:
        return width(self.layers)

    @property
    def dtype(self) -> type:
        return np.float32 if self.rounded else np.float64

    def activations(self, scaled: Floats) -> Floats:
        H: Floats = np.empty((len(scaled), self.width), self.dtype)
        for start in range(0, len(H), CACHED_ROWS):
            rows = slice(start, start + CACHED_ROWS)
            activations(scaled[rows], self.layers, H[rows])
        return to_grid(H) if self.rounded else H

    def dumps(self) -> bytes:
        return serialization.dump({f.name: getattr(self, f.name) for f in fields(self)})

    @classmethod
    def loads(cls, data: bytes) -> Self:
        saved = serialization.restore(data)
        names = {field.name for field in fields(cls)}
        if not isinstance(saved, dict) or saved.keys() | {"rounded"} != names:
            raise DataError("these bytes hold no feature map of an online learner")
        return cls(**saved)


def stale(feature_map: FeatureMap, rows_seen: int) -> bool:
    """Whether a feature map that was fitted on few rows should be fitted again, on all of them.

    `rows_seen` counts from the first example that the map was fitted on, so that a refit does
    not bring back what a drift made the learner forget.
    """
    return feature_map.rows < SETTLED_ROWS and rows_seen >= 4 * feature_map.rows
