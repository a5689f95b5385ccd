"""The ensemble of nonlinear SVMs, fitted by an incremental MapReduce."""

import warnings
from collections.abc import Iterable, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted, validate_data

from wearwire.estimators.base import require_positive
from wearwire.estimators.folds import stratified_folds
from wearwire.estimators.fusion import FUSIONS, fuse
from wearwire.estimators.kernels import kernel_of, pick_centres
from wearwire.estimators.margins import MarginClassifier, signs_of
from wearwire.estimators.partitions import ExpertSolver, Partition, mapper, partition_count
from wearwire.estimators.regression_imputer import FIT_ROWS, RegressionImputer
from wearwire.estimators.smooth_svm import machine
from wearwire.estimators.trials import Folds, FoldScorer
from wearwire.features.encoding import MinMax
from wearwire.features.inputs import Floats, Indices
from wearwire.inference.steps import Chain, Step
from wearwire.inference.threads import one_thread
from wearwire.wire.errors import DataError

MOST_ROUNDS = 10
FEWEST_CENTRES, MOST_CENTRES = 100, 500
NOWHERE = -1
# Settings that leave the prepared rows, the partitions and the centres as they are.
LATE_SETTINGS = {"nu", "kernel", "gamma", "relative_gamma", "degree", "coef0", "fusion"}


@dataclass(eq=False, repr=False)
class ENSVM(MarginClassifier):
    """A reduced smooth SVM for each partition of the rows, fused into one classifier.

    Prakash et al. 2022, doi:10.32604/csse.2022.021784. Rows without any value are dropped, columns
    are min-max scaled, and gaps are filled by `RegressionImputer`. Each round of the map sends the
    experts that have not converged back to their partitions, and the reduce weighs them. The
    paper's weights are random tags that affect no result: we take them to be the fuser's.

    A row's id is its position in `fit`, and `add` counts on. `add`, `change` and `remove`
    fit only the partitions that they touch, from the old weights. The scaler, the imputer, the
    centres and the other rows' partitions stay as they are until the next `fit`.

    Parameters
    ----------
    nu, smoothing, tol : each expert's, as in `SmoothSVM`.
    n_centres : each expert's; by default twice the columns, from 100 to 500.
    kernel, gamma, relative_gamma, degree, coef0 : as in `SmoothSVM`.
    n_partitions : by default 2 to 16, and more where one would exceed 100,000 rows.
    fusion : "svm", a linear SVM on out-of-partition scores, or "product", the product rule.
    fence : a column's range ends this many interquartile ranges beyond its quartiles, so that a
        spike cannot flatten it. None is the paper's plain minimum and maximum.
    noise : whether training rows are imputed with Rubin's noise.
    patience : a partition is fitted again once more than this share of its rows has changed.
    scheduler, n_jobs : a Dask scheduler's address, or else the threads that run the map here.
    random_state : seeds the partitions, the centres and the noise.

    Examples
    --------
    >>> model = ENSVM(random_state=0).fit([[x] for x in range(20)], [x > 9 for x in range(20)])
    >>> model.add([[20], [np.nan]], [True, False]).remove([0]).predict([[17]]).tolist()
    [True]
    """

    _accepted: ClassVar = {"dtype": np.float64, "ensure_all_finite": "allow-nan"}

    nu: float = 100.0
    kernel: str = "rbf"
    gamma: float | None = None
    relative_gamma: float = 0.5
    degree: int = 3
    coef0: float = 1.0
    n_centres: int | None = None
    n_partitions: int | None = None
    fusion: str = "svm"
    smoothing: float = 5.0
    tol: float = 1e-8
    fence: float | None = 1.5
    noise: bool = True
    patience: float = 0.0
    scheduler: str | None = None
    n_jobs: int | None = None
    random_state: int | None = None

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        rows, codes = self._training_rows(X, y)
        _require_two_classes(codes[_recorded(rows)])
        self._lay_out(rows, codes)
        return self._fit_experts()

    def out_of_fold(
        self, X: ArrayLike, y: ArrayLike, settings: Sequence[dict[str, Any]], folds: Folds | None
    ) -> Sequence[Floats | None]:
        """Held-out probabilities for each setting."""
        return self.fold_scorer(X, y, folds)(settings)

    def fold_scorer(self, X: ArrayLike, y: ArrayLike, folds: Folds | None) -> FoldScorer:
        """`out_of_fold` for batch after batch. A fold is imputed and partitioned once for all."""
        if folds is None:
            raise DataError("an SVM has no closed form for leave-one-out: give the search folds")
        checked = clone(self)
        rows, codes = checked._training_rows(X, y)

        @lru_cache(len(folds))
        def laid_out(fold: int, **early: Any) -> tuple["ENSVM", Floats]:
            model, (train, test) = copy(checked).set_params(**early), folds[fold]
            model._lay_out(rows[train], codes[train])
            return model, model.imputer_.fill_(model.scale_(rows[test]))

        @one_thread
        def held_out(setting: dict[str, Any]) -> Floats:
            early = {name: setting[name] for name in setting.keys() - LATE_SETTINGS}
            proba = np.full((len(rows), len(checked.classes_)), np.nan)
            for fold, (_, test) in enumerate(folds):
                shared, tested = laid_out(fold, **early)
                # A copy, since a cluster's threads may score settings at the same time.
                model = copy(shared)
                model._parts = [replace(part, scores={}) for part in shared._parts]
                model.set_params(**setting)
                model._fit_experts()
                proba[test] = model.link_(model.fused_(tested))
            return proba

        return lambda settings: list(map(held_out, settings))

    def _lay_out(self, rows: Floats, codes: Indices) -> None:
        """Fix the scaler, the imputer, the partitions and the centres."""
        require_positive(self, optional=("n_centres", "n_partitions", "fence", "n_jobs"))
        ids = _recorded(rows)
        rng = np.random.default_rng(self.random_state)
        self.seed_ = int(rng.integers(2**31))

        sample = rows[ids if len(ids) <= FIT_ROWS else rng.choice(ids, FIT_ROWS, replace=False)]
        self.scale_ = _fit_min_max(rows, sample, self.fence)
        self.imputer_ = RegressionImputer(noise=self.noise, random_state=self.seed_)
        self.imputer_.fit(self.scale_(sample))

        count = min(self.n_partitions or partition_count(codes[ids]), len(ids))
        self.partition_ = np.full(len(rows), NOWHERE, dtype=np.min_scalar_type(-count))
        self.partition_[ids] = stratified_folds(codes[ids], count, rng)
        noise, members = self._rng(0), (np.flatnonzero(self.partition_ == i) for i in range(count))
        self._parts = [
            Partition(own, self._prepared(rows[own], noise), codes[own]) for own in members
        ]
        size = self.n_centres or min(max(2 * rows.shape[1], FEWEST_CENTRES), MOST_CENTRES)
        own = [pick_centres(part.X, part.codes, size, rng) for part in self._parts]
        # Experts that drew the same row share it, so that predicting computes its kernel once.
        pool: dict[bytes, int] = {}
        self.slots_ = [np.array([pool.setdefault(c.tobytes(), len(pool)) for c in o]) for o in own]
        self.centres_ = np.frombuffer(b"".join(pool)).reshape(len(pool), -1).copy()

    def _fit_experts(self) -> Self:
        require_positive(self, "nu", "smoothing", "tol")
        if self.fusion not in FUSIONS:
            raise DataError(f"fusion is {self.fusion!r}; choose from {', '.join(FUSIONS)}")
        self.kernel_ = kernel_of(self, self._parts[0].X)
        return self.refit_partitions()

    def refit_partitions(self) -> Self:
        """Fit every expert from nothing, on the same partitions, centres and prepared rows."""
        parts = self._partitions()
        columns = signs_of(parts[0].codes[:0], len(self.classes_)).shape[1]
        self.weights_ = [np.zeros((len(slots) + 1, columns)) for slots in self.slots_]
        return self._map_reduce(range(len(parts)))

    def add(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Learn more rows. They go to the smallest partitions, and to as few as will hold them."""
        sizes = np.array([len(part.ids) for part in self._partitions()])
        rows, codes = self._later_rows(X, y)
        first, kept = len(self.partition_), _recorded(rows)
        smallest = np.argsort(sizes, kind="stable")[: int(len(kept) // sizes.mean()) + 1]
        homes = np.full(len(rows), NOWHERE, dtype=self.partition_.dtype)
        homes[kept] = smallest[stratified_folds(codes[kept], len(smallest), self._rng(first))]
        return self._edit(first + np.arange(len(rows)), homes, rows, codes)

    def change(self, ids: ArrayLike, X: ArrayLike, y: ArrayLike) -> Self:
        """Replace the values and labels of these rows. Each stays in its partition."""
        known = self._known(ids)
        rows, codes = self._later_rows(X, y)
        if len(known) != len(rows):
            raise DataError(f"{len(known)} ids were given for {len(rows)} rows")
        smallest = int(np.argmin([len(part.ids) for part in self._parts]))
        homes, kept = np.full(len(rows), NOWHERE), _recorded(rows)
        homes[kept] = np.where(self.partition_[known] < 0, smallest, self.partition_[known])[kept]
        return self._edit(known, homes, rows, codes)

    def remove(self, ids: ArrayLike) -> Self:
        """Take these rows out of the loss. One that serves as a centre stays one until `fit`."""
        known = self._known(ids)
        nothing = np.empty((len(known), self.n_features_in_))
        return self._edit(known, np.full(len(known), NOWHERE), nothing, np.zeros_like(known))

    def _edit(self, ids: Indices, homes: Indices, X: Floats, codes: Indices) -> Self:
        """Move these rows, with these values, to `homes`, which may be nowhere."""
        partition = np.pad(
            self.partition_,
            (0, max(0, int(ids.max(initial=0)) + 1 - len(self.partition_))),
            constant_values=NOWHERE,
        )
        before = partition[ids]
        if (before != NOWHERE).any():
            staying = [part.codes[~np.isin(part.ids, ids)] for part in self._parts]
            _require_two_classes(np.concatenate([*staying, codes[homes != NOWHERE]]))
        partition[ids] = homes
        self.partition_, rng = partition, self._rng(len(partition))
        for index in np.setdiff1d(np.union1d(before, homes), NOWHERE):
            new = homes == index
            rows = self._prepared(X[new], rng)
            self._parts[index].edit(ids[before == index], ids[new], rows, codes[new])
        return self._map_reduce(
            i for i, part in enumerate(self._parts) if part.changed > self.patience * len(part.ids)
        )

    @one_thread
    def _map_reduce(self, stale: Iterable[int]) -> Self:
        self.refitted_ = waiting = list(stale)
        parts = self._parts
        solver = ExpertSolver(self.kernel_, len(self.classes_), self.nu, self.smoothing, self.tol)
        centres = [self.centres_[slots] for slots in self.slots_]
        weights, self.rounds_ = list(self.weights_), 0
        with mapper(self.scheduler, self.n_jobs, sum(len(parts[i].ids) for i in waiting)) as run:
            while waiting and self.rounds_ < MOST_ROUNDS:
                calls = [(parts[i].X, parts[i].codes, centres[i], weights[i]) for i in waiting]
                results = dict(zip(waiting, run(solver.advance, calls), strict=True))
                for index, (advanced, _) in results.items():
                    weights[index] = advanced
                waiting = [index for index, (_, settled) in results.items() if not settled]
                self.rounds_ += 1
        if waiting:
            warnings.warn("Newton's method did not converge", ConvergenceWarning, stacklevel=2)
        self.weights_ = weights
        for index in self.refitted_:
            parts[index].changed = 0
            for part in parts:
                part.scores.pop(index, None)
        self._reduce(centres)
        return self

    def _reduce(self, centres: list[Floats]) -> None:
        experts, scores, labels = range(len(self._parts)), [], []
        for index, part in enumerate(self._parts):
            probe = part.probe(index, len(experts))
            rows = part.X[probe]
            for expert in experts - part.scores.keys():
                margins = machine(self.kernel_, centres[expert], self.weights_[expert])
                part.scores[expert] = margins(rows)
            scores.append([part.scores[expert] for expert in experts])
            labels.append(part.codes[probe])
        homes = np.repeat(experts, [len(codes) for codes in labels])
        signs = signs_of(np.concatenate(labels), len(self.classes_))
        shares, self.link_ = fuse(np.concatenate(scores, axis=1), homes, signs, self.fusion)
        # Both fusions are weighted sums, so the ensemble predicts as one machine on all centres.
        fused = np.zeros((len(self.centres_) + 1, signs.shape[1]))
        for slots, weights, share in zip(self.slots_, self.weights_, shares, strict=True):
            fused[np.append(slots, -1)] += weights * share
        self.expert_weights_, self.fused_ = shares, machine(self.kernel_, self.centres_, fused)

    def _machine(self) -> Step:
        return Chain([self.scale_, self.imputer_.fill_, self.fused_])

    def _prepared(self, X: Floats, rng: np.random.Generator) -> Floats:
        """Scaling comes first: regression is indifferent to it, and spikes are then clipped."""
        return self.imputer_.draw(self.scale_(X), rng)

    def _rng(self, rows: int) -> np.random.Generator:
        return np.random.default_rng([self.seed_, rows])

    def _partitions(self) -> list[Partition]:
        check_is_fitted(self, "slots_")
        return self._parts

    def _known(self, ids: ArrayLike) -> Indices:
        self._partitions()
        given, count = np.ravel(ids), len(self.partition_)
        if given.size and (given.dtype.kind not in "iu" or given.min() < 0 or given.max() >= count):
            raise DataError(f"row ids are whole numbers from 0 to {count - 1}")
        if len(np.unique(given)) < len(given):
            raise DataError("a row id is given twice")
        return given.astype(np.intp)

    def _later_rows(self, X: ArrayLike, y: ArrayLike) -> tuple[Floats, Indices]:
        rows, labels = validate_data(self, X, y, reset=False, **self._accepted)
        if len(unknown := labels[~np.isin(labels, self.classes_)]):
            raise DataError(f"the class {unknown[0]} is new: that takes a full fit")
        return rows, np.searchsorted(self.classes_, labels)


def _fit_min_max(X: Floats, sample: Floats, fence: float | None) -> MinMax:
    """The range of X, cut at `fence` interquartile ranges beyond the quartiles of `sample`."""
    low, high = np.nan_to_num(np.fmin.reduce(X)), np.nan_to_num(np.fmax.reduce(X))
    if fence is not None:
        ordered = np.sort(sample.T, axis=1)
        seen = (~np.isnan(ordered)).sum(axis=1)
        first, third = (ordered[np.arange(len(low)), seen * n // 4] for n in (1, 3))
        # Where the quartiles coincide, as in a rare yes, the rest is the column's whole signal.
        reach = np.where(third > first, fence * (third - first), np.inf)
        low, high = np.fmax(low, first - reach), np.fmin(high, third + reach)
    return MinMax(low, np.where(high > low, high - low, np.inf))


def _recorded(X: Floats) -> Indices:
    """The rows that hold at least one value."""
    return np.flatnonzero(~np.isnan(X).all(axis=1))


def _require_two_classes(codes: Indices) -> None:
    if np.count_nonzero(np.bincount(codes)) < 2:
        raise DataError("the rows that hold values would have one class or none; two are needed")
