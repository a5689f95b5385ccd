"""The kernel extreme learning machine."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import blas, lapack
from sklearn.base import clone

from wearwire.estimators.base import require_positive
from wearwire.estimators.folds import stratified_sample
from wearwire.estimators.kernels import kernel_of, pick_centres
from wearwire.estimators.margins import MarginClassifier, fit_link, signs_of
from wearwire.estimators.trials import Folds
from wearwire.features.inputs import Floats, Indices
from wearwire.inference.kernels import Kernel, KernelExpansion
from wearwire.inference.steps import Step
from wearwire.inference.threads import one_thread
from wearwire.wire.errors import DataError

LINK_ROWS = 20_000
# A centre that the others explain to within this share of the kernel's diagonal is left out.
REDUNDANT = 1e-9


@dataclass(eq=False, repr=False)
class KernelELM(MarginClassifier):
    """Kernel ELM: f(x) = [k(x, x1) .. k(x, xn)] (K + I/C)^-1 T, for targets T of +1 and -1.

    Alotaibi et al. 2022, doi:10.32604/cmc.2022.029385. `decision_function` is that f, which is
    kernel ridge regression. The paper has no probabilities: ours are a sigmoid of f, with its slope
    fitted on leave-one-out outputs. It names no kernel either: the default is the RBF.

    Past `max_rows` rows the kernel is reduced to `n_centres` of them (Nystroem). Every row still
    enters the loss, C keeps its meaning, and memory no longer grows with the rows.

    Parameters
    ----------
    C : the inverse of the ridge penalty.
    kernel : with g = gamma, c = coef0 and d = degree: "rbf", exp(-g |x - z|^2); "linear", x'z + c;
        "quadratic", (g x'z + c)^2; or "polynomial", (g x'z + c)^d.
    gamma, relative_gamma : by default gamma is `relative_gamma` over the columns' total variance,
        so that one range of settings suits tables of any width.
    degree, coef0 : see `kernel`.
    max_rows, n_centres : when the kernel is reduced, and to how many rows.
    random_state : seeds the choice of those rows.

    Examples
    --------
    >>> KernelELM().fit([[0.0], [1.0], [4.0], [5.0]], list("aabb")).predict([[4.5]]).tolist()
    ['b']
    """

    C: float = 1.0
    kernel: str = "rbf"
    gamma: float | None = None
    relative_gamma: float = 1.0
    degree: int = 3
    coef0: float = 1.0
    max_rows: int = 2000
    n_centres: int = 400
    random_state: int | None = None

    @one_thread
    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        rows, codes = self._training_rows(X, y)
        self._solve(rows, codes, len(self.classes_), LINK_ROWS)
        return self

    @one_thread
    def out_of_fold(
        self, X: ArrayLike, y: ArrayLike, settings: Sequence[dict[str, Any]], folds: Folds | None
    ) -> list[Floats | None]:
        """Held-out probabilities for each setting: by `folds`, or with each row left out in turn.

        Leave-one-out has a closed form, and costs no more than one fit.
        """
        checked = clone(self)
        rows, codes = checked._training_rows(X, y)
        classes = len(checked.classes_)
        results: list[Floats | None] = []
        for setting in settings:
            model = clone(self).set_params(**setting)
            try:
                results.append(model._held_out(rows, codes, classes, folds))
            except NotDefinite:
                results.append(None)
        return results

    def _held_out(self, X: Floats, codes: Indices, classes: int, folds: Folds | None) -> Floats:
        if folds is None:
            margins = self._solve(X, codes, classes, len(X))
            return self.link_(margins)
        proba = np.full((len(X), classes), np.nan)
        for train, test in folds:
            self._solve(X[train], codes[train], classes, LINK_ROWS)
            proba[test] = self.predictor()(X[test])
        return proba

    def _solve(self, X: Floats, codes: Indices, classes: int, left_out: int) -> Floats:
        """Fit, and return the leave-one-out margins of up to `left_out` rows."""
        require_positive(self, "C", "max_rows", "n_centres")
        if self.kernel == "sigmoid":
            raise DataError("the sigmoid kernel is not positive definite: choose another")
        self.kernel_ = kernel = kernel_of(self, X)
        signs = signs_of(codes, classes)
        if len(X) <= self.max_rows:
            self.centres_ = X.copy()
            self.dual_coef_, margins = _full(kernel, X, signs, self.C)
        else:
            rng = np.random.default_rng(self.random_state)
            centres = pick_centres(X, codes, self.n_centres, rng)
            sample = stratified_sample(codes, left_out, rng)
            self.centres_, self.dual_coef_, margins = _reduced(
                kernel, X, signs, self.C, centres, sample
            )
            signs = signs[sample]
        self.link_ = fit_link(margins, signs, shift=False)
        return margins

    def _machine(self) -> Step:
        return KernelExpansion(self.kernel_, self.centres_, self.dual_coef_)


class NotDefinite(DataError):
    """Rounding has outweighed the ridge."""


def _full(kernel: Kernel, X: Floats, signs: Floats, C: float) -> tuple[Floats, Floats]:
    """With G = (K + I/C)^-1 and a = G T, row i's output without it is t_i - a_i / G_ii."""
    root = _inverse_root(kernel(X, X), 1 / C)
    coef = root.T @ (root @ signs)
    return coef, signs - coef / np.einsum("ij,ij->j", root, root)[:, None]


def _reduced(
    kernel: Kernel, X: Floats, signs: Floats, C: float, centres: Floats, sample: Indices
) -> tuple[Floats, Floats, Floats]:
    """Ridge regression on the features K(x, centres) L^-T, where L L' = K(centres, centres)."""
    among = kernel(centres, centres)
    factor, order, rank, _ = lapack.dpstrf(among, tol=REDUNDANT * among.diagonal().max(), lower=1)
    if not rank:
        raise NotDefinite("the kernel is zero or overflows on these rows: scale the features")
    centres = centres[order[:rank] - 1]
    whiten = np.asfortranarray(np.tril(lapack.dtrtri(factor[:rank, :rank], lower=1)[0]))
    gram, moments = np.zeros((rank, rank)), np.zeros((rank, signs.shape[1]))
    for rows, block in kernel.blocks(X, centres):
        features = _triangular_product(whiten, block)
        gram += features @ features.T
        moments += features @ signs[rows]
    root = _inverse_root(gram, 1 / C)
    weights, project = root @ moments, np.asfortranarray(root @ whiten)
    margins = signs[sample]
    for rows, block in kernel.blocks(X[sample], centres):
        features = _triangular_product(project, block)
        leverage = np.einsum("ij,ij->j", features, features)[:, None]
        margins[rows] -= (margins[rows] - features.T @ weights) / np.maximum(1 - leverage, 1e-12)
    return centres, project.T @ weights, margins


def _triangular_product(lower: Floats, block: Floats) -> Floats:
    """lower @ block.T, in the block's own memory and at half the cost of a full product."""
    product: Floats = blas.dtrmm(1.0, lower, block.T, lower=1, overwrite_b=1)
    return product


def _inverse_root(matrix: Floats, ridge: float) -> Floats:
    """The lower triangular R with R'R = (matrix + ridge I)^-1. Overwrites the matrix."""
    matrix.flat[:: len(matrix) + 1] += ridge
    factor, failed = lapack.dpotrf(matrix.T, lower=1, overwrite_a=1)
    if failed or not np.isfinite(factor.diagonal()).all():
        raise NotDefinite("K + I/C is not positive definite: scale the features, or lower C")
    root: Floats = lapack.dtrtri(factor, lower=1, overwrite_c=1)[0]
    return root
