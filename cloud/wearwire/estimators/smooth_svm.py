"""The smooth support vector machine, solved by Newton's method with Armijo's step."""

import warnings
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import lapack
from sklearn.exceptions import ConvergenceWarning

from wearwire.estimators.base import require_positive
from wearwire.estimators.kernels import kernel_of, pick_centres
from wearwire.estimators.margins import MarginClassifier, fit_link, signs_of
from wearwire.features.inputs import Floats
from wearwire.inference.kernels import Kernel, KernelExpansion, row_blocks
from wearwire.inference.steps import Dense, Step
from wearwire.inference.threads import one_thread
from wearwire.wire.errors import DataError

ARMIJO = 0.05
MOST_STEPS = 200


@dataclass(eq=False, repr=False)
class SmoothSVM(MarginClassifier):
    """Minimises nu/2 |p(1 - y f(x))|^2 + |w|^2/2 + b^2/2, where f(x) = K(x, centres) w - b.

    Lee and Mangasarian 2001, doi:10.1023/A:1011215321374. p(r) = log(1 + exp(a r)) / a smooths
    max(r, 0), with a = `smoothing`. At infinity, with the linear kernel (f(x) = x'w - b), this is
    `LinearSVC(C=nu / 2)`. Other kernels are reduced to `n_centres` rows. More than two classes are
    taken each against the rest, and probabilities are Platt's scaling of f.

    Parameters
    ----------
    nu : the weight of the loss against the penalty.
    kernel : "rbf", "linear", "quadratic", "polynomial" or "sigmoid".
    gamma, relative_gamma, degree, coef0 : the kernel's, as in `KernelELM`.
    n_centres : the rows that a kernel is reduced to.
    smoothing : the higher, the closer the loss is to the squared hinge.
    tol : Newton's method stops once a step promises less than this share of the cost.
    random_state : seeds the choice of centres.

    Examples
    --------
    >>> SmoothSVM().fit([[0.0], [1.0], [4.0], [5.0]], list("aabb")).predict([[4.5]]).tolist()
    ['b']
    """

    nu: float = 1.0
    kernel: str = "rbf"
    gamma: float | None = None
    relative_gamma: float = 1.0
    degree: int = 3
    coef0: float = 1.0
    n_centres: int = 100
    smoothing: float = 5.0
    tol: float = 1e-8
    random_state: int | None = None

    @one_thread
    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        rows, codes = self._training_rows(X, y)
        require_positive(self, "nu", "n_centres", "smoothing", "tol")
        self.kernel_ = kernel = kernel_of(self, rows)
        rng = np.random.default_rng(self.random_state)
        size = 0 if kernel.name == "linear" else self.n_centres
        self.centres_ = pick_centres(rows, codes, size, rng)
        signs = signs_of(codes, len(self.classes_))
        E = design(kernel, rows, self.centres_)
        self.weights_, settled = solve(E, signs, self.nu, self.smoothing, self.tol)
        if not settled:
            warnings.warn("Newton's method did not converge", ConvergenceWarning, stacklevel=2)
        self.link_ = fit_link(E @ self.weights_, signs, shift=False)
        return self

    def _machine(self) -> Step:
        return machine(self.kernel_, self.centres_, self.weights_)


def design(kernel: Kernel, X: Floats, centres: Floats) -> Floats:
    """E = [K(X, centres), -1], or [X, -1] for a linear machine, which has no centres."""
    if not len(centres):
        return np.column_stack([X, -np.ones(len(X))])
    E = np.empty((len(X), len(centres) + 1))
    for rows, block in kernel.blocks(X, centres):
        E[rows, :-1] = block
    E[:, -1] = -1.0
    return E


def machine(kernel: Kernel, centres: Floats, weights: Floats) -> Step:
    """The step that gives E @ weights, without holding E."""
    w, bias = weights[:-1], -weights[-1]
    return KernelExpansion(kernel, centres, w, bias) if len(centres) else Dense(w, bias)


def solve(
    E: Floats,
    signs: Floats,
    nu: float,
    smoothing: float,
    tol: float,
    start: Floats | None = None,
    steps: int = MOST_STEPS,
) -> tuple[Floats, bool]:
    """Weights for each column of signs after at most `steps` steps, and whether all converged."""
    weights = np.zeros((E.shape[1], signs.shape[1])) if start is None else start.copy()
    settled = True
    for column, y in enumerate(signs.T):
        weights[:, column], done = _newton(E, y, weights[:, column], nu, smoothing, tol, steps)
        settled &= done
    return weights, settled


def loss(r: Floats, smoothing: float) -> tuple[float, Floats, Floats]:
    """|p(r)|^2 / 2, and its first and second derivatives by each r."""
    p = np.maximum(r, 0.0)
    if np.isinf(smoothing):
        return float(p @ p) / 2, p, (r > 0).astype(float)
    tail = np.exp(np.maximum(-smoothing * np.abs(r), -50.0))
    p += np.log1p(tail) / smoothing
    s = np.where(r > 0, 1.0, tail) / (1 + tail)
    return float(p @ p) / 2, p * s, s * (s + smoothing * p * (1 - s))


def _newton(
    E: Floats, y: Floats, z: Floats, nu: float, smoothing: float, tol: float, steps: int
) -> tuple[Floats, bool]:
    r = 1 - y * (E @ z)
    misfit, slope, curvature = loss(r, smoothing)
    factor = None
    for _ in range(steps):
        cost = nu * misfit + z @ z / 2
        gradient = z - nu * ((y * slope) @ E)
        # The last step's Hessian is good enough to see that no further step is needed.
        if factor is not None:
            direction = -lapack.dpotrs(factor, gradient, lower=1)[0]
            if -gradient @ direction <= tol * cost:
                return z + direction, True
        factor = _hessian_factor(E, nu * curvature)
        direction = -lapack.dpotrs(factor, gradient, lower=1)[0]
        promised, along = -gradient @ direction, y * (E @ direction)
        if promised <= tol * cost:
            return z + direction, True
        for length in 0.5 ** np.arange(40):
            moved = z + length * direction
            misfit, slope, curvature = loss(r - length * along, smoothing)
            if cost - (nu * misfit + moved @ moved / 2) >= ARMIJO * length * promised:
                break
        z, r = moved, r - length * along
    return z, False


def _hessian_factor(E: Floats, curvature: Floats) -> Floats:
    """The Cholesky factor of I + E' diag(curvature) E."""
    hessian = np.eye(E.shape[1])
    root = np.sqrt(curvature)[:, None]
    for rows in row_blocks(*E.shape):
        block = E[rows] * root[rows]
        hessian += block.T @ block
    # Rounding can outweigh the identity when nu is huge. This changes the path, not the optimum.
    hessian.flat[:: len(hessian) + 1] *= 1 + 1e-13
    factor, failed = lapack.dpotrf(hessian.T, lower=1, overwrite_a=1)
    if failed or not np.isfinite(factor.diagonal()).all():
        raise DataError("the kernel overflows on these rows: scale the features, or lower gamma")
    return np.asarray(factor)
