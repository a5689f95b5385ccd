"""From a kernel machine's margins to classes and probabilities."""

import numpy as np
from numpy.typing import ArrayLike

from wearwire.estimators.base import Classifier
from wearwire.estimators.calibration import LEAST_SLOPE, fit_logistic, platt_targets
from wearwire.features.inputs import Floats, Indices
from wearwire.inference.steps import Chain, Softmax, Step


def signs_of(codes: Indices, classes: int) -> Floats:
    """Targets of +1 and -1: one column for two classes, otherwise each class against the rest."""
    return np.where(codes[:, None] == (1 if classes == 2 else np.arange(classes)), 1.0, -1.0)


def fit_link(margins: Floats, signs: Floats, shift: bool = True) -> Softmax:
    """Platt's scaling of held-out margins. Without `shift`, margins of 0 are even odds."""
    two = signs.shape[1] == 1
    codes = (signs[:, 0] > 0).astype(np.intp) if two else signs.argmax(axis=1)
    rows, counts = platt_targets(codes, signs.shape[1] + two)
    scores = (margins if two else margins[:, 1:] - margins[:, :1])[rows].T
    # Margins come on any scale, so the slope's floor applies to standardised ones.
    centre = scores.mean(axis=1, keepdims=True) * shift
    unit = float(np.sqrt(np.mean((scores - centre) ** 2)))
    unit = unit if unit > 1e-9 else 1.0
    weights, _ = fit_logistic(
        (scores - centre)[None] / unit,
        counts,
        precision=[1e-9] + [1e-3 if shift else 1e12] * len(scores),
        lowest=[LEAST_SLOPE] + [-np.inf] * len(scores),
    )
    slope = float(weights[0] / unit)
    offsets = (weights[1:] - slope * centre[:, 0]) * shift
    return Softmax(slope, offsets if two else np.append(0.0, offsets))


class MarginClassifier(Classifier):
    """A subclass has `_machine`, which gives margins, and fits `link_` to them."""

    link_: Softmax

    def predictor(self) -> Step:
        return Chain([self._machine(), self.link_])

    def margins(self, X: ArrayLike) -> Floats:
        """The machine's own outputs: one column for two classes, otherwise one for each."""
        rows = self._rows(X)
        return self._machine()(rows)

    def decision_function(self, X: ArrayLike) -> Floats:
        """The margins, shifted to agree with the probabilities."""
        scores = self.margins(X) + self.link_.offsets / self.link_.slope
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def _machine(self) -> Step:
        raise NotImplementedError
