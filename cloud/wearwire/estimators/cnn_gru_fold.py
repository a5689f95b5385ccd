"""One set of training rows, made ready once for every network that will learn from it."""

import math
import warnings
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from wearwire.estimators.cnn_gru_weights import stack_weights
from wearwire.estimators.smote import ValidSMOTE
from wearwire.features.inputs import Floats, Indices
from wearwire.inference.cnn_gru import CNNGRU, NetworkInput, Weights

# The convolution's cost grows with each column or channel. The skip path reads them all.
MOST_READ, MOST_SIGNALS = 64, 16
MOST_CELLS = 1 << 24
# The logit of a class that has no training row.
_NEVER = -30.0
# Newton's method pays for a Hessian of this many coefficients, and not for many more.
_NEWTON_SIZE = 128

SMOTED = "The network's classes were balanced with SMOTE."
AUGMENTED = (
    "Raw signals cancel when mixed, so in place of SMOTE the network's classes were balanced with "
    "copies, and its windows were scaled, shifted and jittered."
)


class NetworkSettings(NamedTuple):
    """The settings that may differ within one stack."""

    filters: int
    hidden: int
    learning_rate: float
    dropout: float
    C: float | None


class TrainingPlan(NamedTuple):
    """The training settings that all networks of a stack share."""

    steps: int
    batch_size: int
    device: str
    seed: int


def fit_network_input(
    X: Floats, truth: Floats, sequence: tuple[int, int] | None, most: int = MOST_READ
) -> NetworkInput:
    """The columns, or a sequence's channels, whose class means differ most."""
    steps, channels = sequence or (1, X.shape[1])
    columns = np.arange(steps * channels).reshape(steps, channels)
    # A channel has one scale for all steps, as the convolution has one kernel.
    cells = X[:, : columns.size].reshape(len(X), steps, channels)
    center, spread = cells.mean(axis=(0, 1)), cells.std(axis=(0, 1))
    spread[spread <= 1e-9 * abs(center)] = 1
    sums = truth.T @ ((cells.mean(axis=1) - center) / spread)
    between_classes = (sums**2 / np.maximum(truth.sum(axis=0), 1)[:, None]).sum(axis=0)
    read = np.sort(np.argsort(-between_classes, kind="stable")[:most])
    return NetworkInput(columns[:, read] if sequence else read, center[read], spread[read])


def fit_signal_input(X: Floats, truth: Floats, signals: tuple[int, int]) -> NetworkInput:
    """The raw signals that end each row. Of many, those whose size differs most between classes."""
    start = X.shape[1] - math.prod(signals)
    read = fit_network_input(np.abs(X[:, start:]), truth, signals, MOST_SIGNALS).columns
    # The caller's scale is kept: a deviation taken here would be that of the largest artefacts.
    return NetworkInput(start + read, np.zeros(read.shape[1]), np.ones(read.shape[1]))


class TrainingFold:
    """The training rows, bounded in number and balanced, and the skip paths fitted to them.

    `shift`, added to the logits, undoes what sampling and SMOTE did to the classes' shares.
    """

    def __init__(
        self,
        X: Floats,
        codes: Indices,
        rows: Indices,
        classes: int,
        *,
        sequence: tuple[int, int] | None,
        balance: str | None,
        most_rows: int,
        seed: int,
        signals: tuple[int, int] | None = None,
    ) -> None:
        rng = np.random.default_rng(seed)
        members = [rows[codes[rows] == code] for code in range(classes)]
        real = np.array([len(own) for own in members])
        # A limit for each class, so that a rare one keeps all its rows.
        most = max(min(most_rows, MOST_CELLS // X.shape[1]) // classes, 8)
        members = [rng.choice(own, most, False) if len(own) > most else own for own in members]
        self.real_rows = sum(map(len, members))
        if balance == "copies":
            largest = max(map(len, members))
            members = [np.resize(rng.permutation(own), largest) for own in members if len(own)]
        kept = np.concatenate(members)
        self.X, self.codes = np.asarray(X[kept], dtype=np.float64), codes[kept]
        self.augmented = balance == "copies"
        self.notes = [AUGMENTED] * self.augmented
        if balance == "smote":
            smote = ValidSMOTE(random_state=seed)
            self.X, self.codes = smote.fit_resample(self.X, self.codes)
            self.notes = [SMOTED] * (len(self.X) > self.real_rows) + smote.notes_

        self.truth = np.eye(classes)[self.codes]
        self.shift = np.log(np.maximum(real, 1) / np.maximum(self.truth.sum(axis=0), 1))
        self.network_input = fit_network_input(self.X, self.truth, sequence)
        self.signal_input = fit_signal_input(self.X, self.truth, signals) if signals else None
        self.x = self._read(self.network_input)
        self.signals = self._read(self.signal_input) if self.signal_input else None
        # The skip path reads what lies between a sequence and raw signals, or else the sequence.
        stop = X.shape[1] - (math.prod(signals) if signals else 0)
        self._skip_columns = slice(math.prod(sequence) % stop if sequence else 0, stop)
        self._skips: dict[float | None, tuple[Floats, Floats]] = {}

    def predictor(self, networks: list[Weights], candidates: Sequence[NetworkSettings]) -> CNNGRU:
        """These candidates' trained networks, stacked, with their skip paths."""
        weights, bias = map(np.array, zip(*(self.skip(c.C) for c in candidates), strict=True))
        filters, stacked = [c.filters for c in candidates], stack_weights(networks)
        bias += self.shift
        return CNNGRU(stacked, filters, self.network_input, weights, bias, self.signal_input)

    def skip(self, C: float | None) -> tuple[Floats, Floats]:
        """A logistic regression's (classes, columns) weights and its bias; no weights without C."""
        if C not in self._skips:
            self._skips[C] = self._fit_skip(C)
        return self._skips[C]

    def _read(self, network_input: NetworkInput) -> Floats:
        return np.moveaxis(network_input(self.X), -1, 0).astype(np.float32, order="C")

    def _fit_skip(self, C: float | None) -> tuple[Floats, Floats]:
        seen = np.unique(self.codes)
        weights = np.zeros((self.truth.shape[1], self.X.shape[1]))
        bias = np.full(len(weights), _NEVER)
        bias[seen] = 0
        if C is not None and len(seen) > 1:
            X = self.X[:, self._skip_columns]
            small = X.shape[1] * (len(seen) - 1) <= _NEWTON_SIZE
            model = LogisticRegression(C=C, solver="newton-cholesky" if small else "lbfgs")
            with warnings.catch_warnings():
                # The network learns what the skip path leaves, so a rough one does no harm.
                warnings.simplefilter("ignore", ConvergenceWarning)
                warnings.simplefilter("ignore", RuntimeWarning)
                model.fit(X, self.codes)
            fitted = seen[-len(model.coef_) :]
            weights[fitted, self._skip_columns], bias[fitted] = model.coef_, model.intercept_
        return weights, bias
