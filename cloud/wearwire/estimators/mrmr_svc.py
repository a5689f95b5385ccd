"""scikit-learn's SVC on the features that mRMR ranks first, kept as plain arrays."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn import config_context
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import StratifiedKFold
from sklearn.svm import SVC

from wearwire.estimators.base import require_positive
from wearwire.estimators.folds import stratified_sample
from wearwire.estimators.kernels import kernel_of
from wearwire.estimators.margins import MarginClassifier, fit_link, signs_of
from wearwire.estimators.mrmr import rank
from wearwire.estimators.trials import Folds, FoldScorer
from wearwire.features.inputs import Floats, Indices
from wearwire.inference.kernels import KernelExpansion
from wearwire.inference.steps import Chain, Select, Step
from wearwire.inference.threads import one_thread
from wearwire.wire.errors import DataError

LINK_FOLDS = 3
# Well-posed problems need one or two steps a row; a polynomial with a large C can need millions.
STEPS_PER_ROW = 20
FEWEST_STEPS = 5000


@dataclass(eq=False, repr=False)
class MRMRSVC(MarginClassifier):
    """An SVM on the first `n_features` columns of mRMR's ranking.

    Sharma et al., "Classification of COVID-19 by using supervised optimized machine learning
    technique". Its "Algorithm 3", a thinning of the rows by a decision tree, is left out. More than
    two classes are taken each against the rest. `margins` is SVC's output, and `decision_function`
    is that, shifted to agree with the probabilities, which are Platt's on held-out rows.

    An SVM's cost grows faster than the square of its rows, so it is bounded twice: the solver stops
    after `STEPS_PER_ROW` steps a row, and past `max_rows` rows it gets a stratified sample.
    `notes_` says when either happened.

    Parameters
    ----------
    n_features, criterion : as in `MRMR`, which keeps half by default. "all" is a plain SVM.
    C : the inverse of the penalty, as in `SVC`.
    kernel : "rbf", "linear", "quadratic", "polynomial" or "sigmoid".
    gamma, relative_gamma, degree, coef0 : the kernel's, as in `KernelELM`.
    balanced : weigh the classes equally in the fit. The probabilities keep their true shares.
    max_rows : the most rows that the SVM learns from. mRMR ranks on all.
    random_state : seeds that sample.

    Examples
    --------
    >>> X = [[7, 0.0], [7, 1.0], [7, 2.0], [7, 7.0], [7, 8.0], [7, 9.0]]
    >>> model = MRMRSVC(n_features=1).fit(X, list("aaabbb"))
    >>> model.columns_.tolist(), model.predict([[7, 8.5]]).tolist()
    ([1], ['b'])
    """

    n_features: int | Literal["all"] | None = None
    criterion: str = "difference"
    C: float = 1.0
    kernel: str = "rbf"
    gamma: float | None = None
    relative_gamma: float = 1.0
    degree: int = 3
    coef0: float = 1.0
    balanced: bool = False
    max_rows: int = 5000
    random_state: int | None = None

    @one_thread
    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        rows, codes = self._training_rows(X, y)
        gram, codes = self._solve(rows, codes, {})
        held_out = np.empty((len(codes), self.dual_coef_.shape[1]))
        if np.bincount(codes).min() < LINK_FOLDS:
            held_out = gram[:, self._support] @ self.dual_coef_ + self.intercept_
        else:
            # Unshuffled, so that neighbouring rows (one patient's, one minute's) stay together.
            for train, test in StratifiedKFold(LINK_FOLDS).split(gram, codes):
                coef, intercept, _ = self._machines(gram[np.ix_(train, train)], codes[train])
                held_out[test] = gram[np.ix_(test, train)] @ coef + intercept
        self.link_ = fit_link(held_out, signs_of(codes, len(self.classes_)))
        return self

    def out_of_fold(
        self, X: ArrayLike, y: ArrayLike, settings: Sequence[dict[str, Any]], folds: Folds | None
    ) -> Sequence[Floats | None]:
        """Held-out probabilities for each setting."""
        return self.fold_scorer(X, y, folds)(settings)

    def fold_scorer(self, X: ArrayLike, y: ArrayLike, folds: Folds | None) -> FoldScorer:
        """`out_of_fold` for batch after batch.

        Each fold is ranked once for all the settings, and the folds' own margins serve for Platt's
        sigmoid, which spares three fits in four.
        """
        if folds is None:
            raise DataError("an SVM has no closed form for leave-one-out: give the search folds")
        checked = clone(self)
        rows, codes = checked._training_rows(X, y)
        tested = np.concatenate([test for _, test in folds])
        signs = signs_of(codes[tested], len(checked.classes_))
        rankings: list[dict[str, Indices]] = [{} for _ in folds]

        @one_thread
        def held_out(setting: dict[str, Any]) -> Floats:
            model = clone(self).set_params(**setting)
            model.classes_ = checked.classes_
            margins = []
            for (train, test), ranked in zip(folds, rankings, strict=True):
                model._solve(rows[train], codes[train], ranked)
                margins.append(model._machine()(rows[test]))
            pooled = np.concatenate(margins)
            proba = np.full((len(rows), len(checked.classes_)), np.nan)
            proba[tested] = fit_link(pooled, signs)(pooled)
            return proba

        return lambda settings: list(map(held_out, settings))

    def _solve(
        self, X: Floats, codes: Indices, ranked: dict[str, Indices]
    ) -> tuple[Floats, Indices]:
        """Fit all but the link. Returns the kernel matrix and classes of the rows used."""
        require_positive(self, "C", "max_rows")
        self.columns_ = self._select(X, codes, ranked)
        sample = stratified_sample(codes, self.max_rows, np.random.default_rng(self.random_state))
        chosen = X[np.ix_(sample, self.columns_)]
        self.kernel_ = kernel = kernel_of(self, chosen)
        gram = kernel(chosen, chosen)
        coef, self.intercept_, converged = self._machines(gram, codes[sample])
        self._support = np.flatnonzero(coef.any(axis=1)) if coef.any() else np.arange(1)
        self.support_vectors_, self.dual_coef_ = chosen[self._support], coef[self._support]
        self.notes_ = [] if converged else ["the SVM's solver was stopped before it converged"]
        if len(sample) < len(X):
            self.notes_.append(
                f"the SVM was fitted on {len(sample):,} of {len(X):,} rows; ensvm learns from all"
            )
        return gram, codes[sample]

    def _select(self, X: Floats, codes: Indices, ranked: dict[str, Indices]) -> Indices:
        if self.n_features == "all":
            return np.arange(X.shape[1])
        require_positive(self, optional=["n_features"])
        wanted = min(self.n_features or max(1, X.shape[1] // 2), X.shape[1])
        if len(order := ranked.get(self.criterion, np.arange(0))) < wanted:
            order = ranked[self.criterion] = rank(X, codes, wanted, self.criterion)[0]
        return order[:wanted]

    def _machines(self, gram: Floats, codes: Indices) -> tuple[Floats, Floats, bool]:
        """Dual coefficients and an intercept for each target, and whether all converged."""
        signs = signs_of(codes, len(self.classes_))
        coef, intercept = np.zeros(signs.shape), signs[0].copy()
        weighting, converged = "balanced" if self.balanced else None, True
        steps = max(FEWEST_STEPS, STEPS_PER_ROW * len(codes))
        for column in np.flatnonzero(np.ptp(signs, axis=0)):
            machine = SVC(C=self.C, kernel="precomputed", class_weight=weighting, max_iter=steps)
            with warnings.catch_warnings(), config_context(skip_parameter_validation=True):
                warnings.simplefilter("ignore", ConvergenceWarning)
                machine.fit(gram, signs[:, column])
            coef[machine.support_, column] = machine.dual_coef_[0]
            intercept[column] = machine.intercept_[0]
            converged &= not machine.fit_status_
        return coef, intercept, converged

    def _machine(self) -> Step:
        svm = KernelExpansion(self.kernel_, self.support_vectors_, self.dual_coef_, self.intercept_)
        return Chain([Select(self.columns_), svm])
