"""The convolutional network with a GRU in place of its dense layer."""

import math
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, replace
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.utils import check_random_state, check_scalar

from wearwire.estimators.base import Classifier
from wearwire.estimators.cnn_gru_fold import NetworkSettings, TrainingFold, TrainingPlan
from wearwire.estimators.cnn_gru_stack import TUNING_ROWS, StackTrainer
from wearwire.estimators.trials import Folds, make_folds
from wearwire.features.inputs import Floats, Indices
from wearwire.inference.cnn_gru import CNNGRU, SIGNAL_LAYERS, Weights
from wearwire.inference.steps import Step
from wearwire.inference.threads import one_thread
from wearwire.wire.errors import DataError


@dataclass(eq=False, repr=False)
class CNNGRUClassifier(Classifier):
    """Convolution of width 5, average pooling of width 2, and a GRU whose states are read out.

    Nguyen, Cai and Chu (2019), as used in doi:10.32604/iasc.2022.025756. On a table the GRU steps
    over the feature maps and the steps vote; on a sequence it steps over time and the last state
    decides. Two things are added, since a table's neighbouring columns are unrelated: a learned
    scale for each column, and a skip path. That is a logistic regression, fitted first, to whose
    logits the network adds what a linear model misses. Inputs should be on one scale.

    X is (rows, columns) or (rows, steps, channels). Training needs torch; predicting does not.

    Parameters
    ----------
    filters, hidden : the number of feature maps, and the width of the GRU.
    learning_rate : Adam's first rate. It falls linearly to zero.
    dropout : the share of a state that is hidden from the read-out in training.
    C : the inverse of the skip path's penalty, as in LogisticRegression. None leaves the path out.
    smote : balance the classes of the training rows with `ValidSMOTE`, and afterwards shift the
        odds back. Between two raw signals that are out of phase lies one that no sensor would
        record, so these are balanced with copies instead, and are scaled, shifted and jittered.
    sequence : (steps, channels), if a two-dimensional X starts with a sequence laid out flat.
        The columns after it, if there are any, are the skip path's.
    signals : (samples, channels), if X also ends with the raw samples of the sequence's time, laid
        flat and near 1 in size. Three strided convolutions read them, and the GRU gets their maps
        beside the sequence's. There must be a multiple of 8 samples to each pair of steps.
    epochs, max_steps : training ends at whichever comes first.
    batch_size : by default one in 24 of the rows, from 32 to 256.
    max_rows : past this many, a sample is used, in which rare classes keep all their rows.
    device : where torch trains. "auto" is CUDA if there is one.
    random_state : seeds the weights, the sample, SMOTE and the order of the rows.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(400, 2))
    >>> y = X[:, 0] * X[:, 1] > 0
    >>> CNNGRUClassifier(random_state=0).fit(X, y).score(X, y) > 0.85
    True
    """

    _accepted: ClassVar = {"dtype": (np.float64, np.float32), "allow_nd": True}
    # `SearchCV` first tries each setting for this share of the steps.
    screening_share: ClassVar = 0.1

    filters: int = 5
    hidden: int = 16
    _: KW_ONLY
    learning_rate: float = 0.02
    dropout: float = 0.2
    C: float | None = 1.0
    smote: bool = False
    sequence: tuple[int, int] | None = None
    signals: tuple[int, int] | None = None
    epochs: int = 20
    max_steps: int = 3000
    batch_size: int | None = None
    max_rows: int = 200_000
    device: str = "auto"
    random_state: Any = None

    @one_thread
    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        candidate = self._candidate()
        rows, codes = self._training_rows(X, y)
        self.shape_ = rows.shape[1:]
        trainer = self._trainer(rows, codes, [(np.arange(len(rows)), np.arange(0))], self.max_rows)
        (fold,), (networks,) = trainer.folds, trainer.train([candidate])
        self.network_ = _in_double_precision(fold.predictor(networks, [candidate]))
        self.notes_ = list(dict.fromkeys(fold.notes))
        if fold.real_rows < len(rows):
            self.notes_.append(
                f"The CNN-GRU was fitted on {fold.real_rows:,} of the {len(rows):,} rows, "
                "to bound time and memory."
            )
        return self

    def predictor(self) -> Step:
        return self.network_

    def out_of_fold(
        self, X: Any, y: Any, settings: list[dict[str, Any]], folds: Folds | None
    ) -> list[Floats]:
        """`SearchCV`'s fast path: all settings train on all folds as one stacked network."""
        return self.fold_scorer(X, y, folds)(settings)

    @one_thread
    def fold_predictors(self, X: Floats, codes: Indices, folds: Folds) -> list[Step]:
        """The network of each fold's training rows, trained as they are while tuning."""
        candidates = [self._candidate()]
        trainer = self._trainer(X, codes, folds, min(self.max_rows, TUNING_ROWS))
        trained = zip(trainer.folds, trainer.train(candidates), strict=True)
        return [_in_double_precision(fold.predictor(own, candidates)) for fold, own in trained]

    def fold_scorer(self, X: Any, y: Any, folds: Folds | None) -> Callable[..., list[Floats]]:
        """`out_of_fold` for batch after batch. Each fold is sampled and resampled once for all.

        The scorer's second argument is the share of the steps to train for.
        """
        rows, codes = clone(self)._training_rows(X, y)
        trainers: dict[str, StackTrainer] = {}

        @one_thread
        def score(settings: list[dict[str, Any]], share: float = 1.0) -> list[Floats]:
            stacks: dict[str, dict[int, NetworkSettings]] = {}
            for place, own in enumerate(settings):
                model = type(self)(**self.get_params() | own)
                # Settings that change the rows or the number of steps cannot share a stack.
                key = repr({name: own[name] for name in own if name not in NetworkSettings._fields})
                stacks.setdefault(key, {})[place] = model._candidate()
                if key not in trainers:
                    most = min(model.max_rows, TUNING_ROWS)
                    trainers[key] = model._trainer(rows, codes, folds, most)
            results: dict[int, Floats] = {}
            for key, stack in stacks.items():
                proba = trainers[key].out_of_fold(list(stack.values()), share)
                results.update(zip(stack, proba, strict=True))
            return [results[place] for place in range(len(settings))]

        return score

    def _rows(self, X: Any) -> Floats:
        rows = super()._rows(X)
        if rows.shape[1:] != self.shape_:
            raise DataError(f"each row of X must have shape {self.shape_}, not {rows.shape[1:]}")
        return rows

    def _candidate(self) -> NetworkSettings:
        """The settings that may differ within a stack, once all settings are checked."""
        try:
            for name in ("filters", "hidden", "epochs", "max_steps", "max_rows", "batch_size"):
                if name != "batch_size" or self.batch_size is not None:
                    check_scalar(getattr(self, name), name, Integral, min_val=1)
            above_zero: dict[str, Any] = {"min_val": 0, "include_boundaries": "neither"}
            check_scalar(self.learning_rate, "learning_rate", Real, max_val=10, **above_zero)
            check_scalar(1 if self.C is None else self.C, "C", Real, **above_zero)
            check_scalar(self.dropout, "dropout", Real, min_val=0, max_val=0.99)
            check_scalar(self.smote, "smote", (bool, np.bool_))
        except (TypeError, ValueError) as error:
            raise DataError(str(error)) from error
        return NetworkSettings(*(getattr(self, name) for name in NetworkSettings._fields))

    def _trainer(
        self, X: Floats, codes: Indices, folds: Folds | None, most_rows: int
    ) -> StackTrainer:
        """These folds of checked rows, made ready for any number of candidates."""
        if X.ndim > 3:
            raise DataError(f"X must be (rows, columns) or (rows, steps, channels), not {X.shape}")
        sequence = X.shape[1:] if X.ndim == 3 else self.sequence
        balance = ("copies" if X.ndim == 3 or self.signals else "smote") if self.smote else None
        X = X.reshape(len(X), -1)
        if sequence and not (min(sequence) > 0 and sequence[0] * sequence[1] <= X.shape[1]):
            raise DataError(f"a sequence of {sequence} does not fit in {X.shape[1]} columns")
        if self.signals:
            _check_signals(self.signals, sequence, X.shape[1])
        seed = int(check_random_state(self.random_state).randint(2**31))
        folds = folds or make_folds(3, X, codes, None, seed)
        options: dict[str, Any] = {"sequence": sequence, "signals": self.signals, "seed": seed}
        training = [
            TrainingFold(
                X, codes, train, codes.max() + 1, balance=balance, most_rows=most_rows, **options
            )
            for train, _ in folds
        ]
        rows = max(len(fold.x) for fold in training)
        size = self.batch_size or min(max(rows // 24, 32), 256)
        steps = min(self.epochs * -(-rows // size), self.max_steps)
        return StackTrainer(
            X,
            codes,
            training,
            [test for _, test in folds],
            TrainingPlan(steps, size, self.device, seed),
        )


def _in_double_precision(network: CNNGRU) -> CNNGRU:
    """So that a row's risk does not depend on its batch."""
    weights: Weights = {name: w.astype(np.float64) for name, w in network.weights.items()}
    return replace(network, weights=weights)


def _check_signals(signals: tuple[int, int], sequence: tuple[int, ...] | None, width: int) -> None:
    if not sequence or min(signals) < 1 or math.prod(signals) + math.prod(sequence) > width:
        raise DataError(f"signals of {signals} must follow a sequence, within {width} columns")
    if signals[0] % (multiple := 2 ** len(SIGNAL_LAYERS) * ((sequence[0] + 1) // 2)):
        raise DataError(f"signals need a multiple of {multiple} samples, not {signals[0]}")
