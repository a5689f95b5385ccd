"""The real-time sequential deep extreme learning machine."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from numbers import Integral, Real
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import check_random_state, check_scalar, gen_batches

from wearwire.estimators.base import is_moderate
from wearwire.estimators.hidden_layers import THREE_LAYERS
from wearwire.estimators.os_elm import OSELMClassifier
from wearwire.features.imputation import ConstantFill
from wearwire.features.inputs import Floats
from wearwire.inference.elm import BLOCK_ROWS, activations
from wearwire.inference.steps import Chain, Step

BATCH_ROWS = 64


@dataclass(eq=False, repr=False)
class DeepOSELMClassifier(OSELMClassifier):
    """Mean imputation, several hidden layers, an initial batch, and then sequential updates.

    From "Detection of COVID-19 Enhanced by a Deep Extreme Learning Machine"
    (doi:10.32604/iasc.2021.014235). The rows of the first call are the initial batch: they fix the
    means and the layers, and `partial_fit` then updates the read-out alone.

    The paper gives no sizes, and says both that the hidden weights stay fixed and that they are
    trained by back-propagation. Here that step is an option of the initial batch, since moving a
    hidden weight later would spoil everything summed so far. The read-out sees every layer, and
    not only the last. A cell that is NaN or infinite is missing.

    Parameters
    ----------
    n_hidden : the number of units in each layer. By default 128, 64 and 64; past 64 columns the
        first grows, up to 512.
    epochs : passes of back-propagation over the initial batch. With 0 the layers stay random.
    learning_rate : the step of those passes, on the mean gradient of 64 rows.
    alpha, class_weight, forgetting, random_state : as in `OSELMClassifier`.

    Examples
    --------
    >>> model = DeepOSELMClassifier(random_state=0).fit([[-1.0, 0.5], [1.0, np.nan]], [0, 1])
    >>> model.partial_fit([[2.0, 0.0]], [1]).means_.tolist()
    [0.0, 0.5]
    """

    _usual_layers = THREE_LAYERS
    _accepted: ClassVar = {"dtype": np.float64, "ensure_all_finite": False}

    _: KW_ONLY
    epochs: int = 0
    learning_rate: float = 1.0

    def predictor(self) -> Step:
        return Chain([ConstantFill(self.means_), super().predictor()])

    def _start(self, X: Floats, y: NDArray[Any], weights: Floats | None) -> None:
        check_scalar(self.epochs, "epochs", Integral, min_val=0)
        check_scalar(self.learning_rate, "learning_rate", Real, min_val=0)
        super()._start(X, y, weights)
        weights = np.ones(len(X)) if weights is None else weights
        totals, counts = np.zeros((2, X.shape[1]))
        for rows in gen_batches(len(X), BLOCK_ROWS):
            totals += weights[rows] @ np.nan_to_num(X[rows])
            counts += weights[rows] @ ~np.isnan(X[rows])
        self.means_ = totals / np.where(counts > 0, counts, 1.0)
        random = check_random_state(self.random_state)
        for _ in range(self.epochs):
            self._descend(X, y, weights, random.permutation(len(X)))

    def _descend(self, X: Floats, y: NDArray[Any], weights: Floats, order: NDArray[Any]) -> None:
        """One epoch: solve the read-out, and then move the hidden layers while it stays put."""
        codes = self._encode(y)
        self._add(X, codes, weights)
        self._solve()
        weights = weights * self._class_weights(self.sums_)[codes]
        weights /= weights.mean()
        self.sums_[:] = 0.0
        targets = np.eye(len(self.classes_))
        for rows in np.array_split(order, 1 + len(order) // BATCH_ROWS):
            slopes = gradients(
                ConstantFill(self.means_)(X[rows]),
                targets[codes[rows]],
                weights[rows],
                self.layers_,
                self.coef_,
            )
            for layer, slope in zip(self.layers_, slopes, strict=True):
                layer -= self.learning_rate / len(rows) * slope

    def _bounded(self, X: Floats) -> Floats:
        return X if is_moderate(X) else super()._bounded(np.where(np.isinf(X), np.nan, X))

    def _activations(self, X: Floats) -> Floats:
        return super()._activations(ConstantFill(self.means_)(X))


def gradients(
    X: Floats, targets: Floats, weights: Floats, layers: Sequence[Floats], coef: Floats
) -> list[Floats]:
    """For each layer, the gradient of the paper's error: half the weighted sum of squares."""
    starts = np.cumsum([1, *(layer.shape[1] for layer in layers[:-1])])
    outputs = np.split(activations(X, layers), starts, axis=1)[1:]
    readouts = np.split(coef, starts)[1:]
    scores = coef[0] + sum(out @ readout for out, readout in zip(outputs, readouts, strict=True))
    error = (scores - targets) * weights[:, None]
    slopes: list[Floats] = []
    from_above: Floats | float = 0.0
    for i in reversed(range(len(layers))):
        delta = (error @ readouts[i].T + from_above) * (1 - outputs[i] ** 2)
        slopes.insert(0, np.vstack([delta.sum(axis=0), (outputs[i - 1] if i else X).T @ delta]))
        from_above = delta @ layers[i][1:].T
    return slopes
