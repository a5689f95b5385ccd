"""The fixed part of the online model. Sums mean something only under the basis that made them."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from wearwire.estimators.hidden_layers import ONE_LAYER, THREE_LAYERS, draw_layers, usual_sizes
from wearwire.features.inputs import Floats, Inputs
from wearwire.models import state
from wearwire.models.online.reasons import typical_example
from wearwire.models.preprocess import Prepare
from wearwire.wire.errors import DataError

KINDS = {"os-elm": ONE_LAYER, "deep-os-elm": THREE_LAYERS}
# A scaler fitted on this many rows is kept until the stream drifts.
SETTLED_ROWS = 2048


@dataclass(frozen=True, eq=False)
class FeatureMap:
    """An encoder, a scaler and hidden layers, with the number of `rows` that fitted them."""

    inputs: Inputs
    kind: str
    prepare: Prepare
    layers: list[Floats]
    typical: Floats
    rows: int

    @classmethod
    def fit(cls, inputs: Inputs, X: Floats, kind: str = "os-elm", seed: int = 0) -> Self:
        """Needs no labels, and works from one example."""
        if kind not in KINDS:
            raise DataError(f"the online learner is {' or '.join(KINDS)}, not {kind!r}")
        if not len(X):
            raise DataError("the online learner needs at least one reading to start from")
        prepare = Prepare(inputs).fit(X)
        columns = len(prepare.sources_)
        layers = draw_layers(
            columns, usual_sizes(columns, KINDS[kind]), np.random.RandomState(seed)
        )
        return cls(inputs, kind, prepare, layers, typical_example(X), len(X))

    def dumps(self) -> bytes:
        return state.dump(self)

    @classmethod
    def loads(cls, data: bytes) -> Self:
        basis = state.restore(data)
        if not isinstance(basis, cls):
            raise DataError("these bytes hold no basis of an online learner")
        return basis


def stale(basis: FeatureMap, rows_seen: int) -> bool:
    """Whether a basis that was fitted on few rows should be fitted again, on all of them.

    `rows_seen` counts from the first example that the basis was fitted on, so that a refit does
    not bring back what a drift made the learner forget.
    """
    return basis.rows < SETTLED_ROWS and rows_seen >= 4 * basis.rows
