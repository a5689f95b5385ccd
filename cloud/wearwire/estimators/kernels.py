"""The kernels of the kernel ELM and the SVMs, and the rows that a reduced kernel keeps."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wearwire.wire.errors import DataError

Floats = NDArray[np.float64]
Ints = NDArray[np.intp]

KERNELS = ("linear", "quadratic", "polynomial", "rbf", "sigmoid")
# A block of this many cells stays in the processor's cache between the product and the exponential.
BLOCK_CELLS = 1 << 17


class Kernel(NamedTuple):
    """k(x, z), with g = gamma, c = coef0 and d = degree.

    linear x'z + c; quadratic (g x'z + c)^2; polynomial (g x'z + c)^d; rbf exp(-g |x - z|^2);
    sigmoid tanh(g x'z + c).

    >>> Kernel("quadratic", gamma=1.0)(np.array([[1.0, 2.0]]), np.array([[3.0, 0.0]]))
    array([[16.]])
    """

    name: str
    gamma: float
    degree: int = 3
    coef0: float = 1.0

    @classmethod
    def of(cls, estimator: Any, X: Floats) -> "Kernel":
        """The kernel that an estimator's settings describe.

        Without `gamma`, it is `relative_gamma` over the rows' total variance, so that one range
        of settings suits tables of any width.
        """
        if estimator.kernel not in KERNELS:
            raise DataError(f"kernel is {estimator.kernel!r}; choose from {', '.join(KERNELS)}")
        require_positive(estimator, "relative_gamma", "degree")
        gamma = estimator.gamma
        if gamma is None:
            spread = X[:: max(1, len(X) // 10_000)].var(axis=0).sum()
            gamma = estimator.relative_gamma / (spread or 1.0)
        else:
            require_positive(estimator, "gamma")
        return cls(estimator.kernel, float(gamma), int(estimator.degree), float(estimator.coef0))

    def __call__(self, X: Floats, Z: Floats) -> Floats:
        values = np.empty((len(X), len(Z)))
        for rows, block in self.blocks(X, Z):
            values[rows] = block
        return values

    def expand(self, X: Floats, centres: Floats, coef: Floats) -> Floats:
        """K(X, centres) @ coef, without ever holding that matrix."""
        values = np.empty((len(X), *coef.shape[1:]))
        for rows, block in self.blocks(X, centres):
            values[rows] = block @ coef
        return values

    def blocks(self, X: Floats, Z: Floats) -> Iterator[tuple[slice, Floats]]:
        """K(X, Z), a few rows at a time."""
        if self.name != "rbf":
            slope = 1.0 if self.name == "linear" else self.gamma
            for rows in row_blocks(len(X), len(Z)):
                yield rows, self._bend((slope * X[rows]) @ Z.T + self.coef0)
            return
        # Distances ignore the origin, and one among the rows keeps the digits of large values.
        right = _padded(Z, Z[0], squares_at=-1).T
        scales = self.gamma * np.append(np.full(Z.shape[1], 2.0), [-1.0, -1.0])
        for rows in row_blocks(len(X), len(Z)):
            block = (_padded(X[rows], Z[0], squares_at=-2) * scales) @ right
            # Far below the lower bound results are subnormal, which slows every later product.
            yield rows, np.exp(np.clip(block, -100.0, 0.0, out=block), out=block)

    def _bend(self, products: Floats) -> Floats:
        if self.name == "sigmoid":
            return np.tanh(products, out=products)
        power = products
        for _ in range({"linear": 1, "quadratic": 2}.get(self.name, self.degree) - 1):
            power = power * products
        return power


def row_blocks(rows: int, columns: int) -> Iterator[slice]:
    size = max(128, BLOCK_CELLS // max(columns, 1))
    return (slice(start, start + size) for start in range(0, rows, size))


def stratified_sample(codes: NDArray[Any], size: int, rng: np.random.Generator) -> Ints:
    """About `size` rows, in order, with the classes in proportion and a few rows of each."""
    if len(codes) <= size:
        return np.arange(len(codes))
    classes = np.flatnonzero(np.bincount(codes))
    fewest = max(1, min(10, size // (2 * len(classes))))
    chosen = []
    for code in classes:
        rows = np.flatnonzero(codes == code)
        share = max(round(size * len(rows) / len(codes)), min(fewest, len(rows)))
        chosen.append(rng.choice(rows, share, replace=False))
    return np.sort(np.concatenate(chosen))


def pick_centres(X: Floats, codes: NDArray[Any], size: int, rng: np.random.Generator) -> Floats:
    """The centres of a reduced kernel. Repeated rows are passed over, as they would add nothing."""
    candidates = X[rng.permutation(stratified_sample(codes, 4 * size, rng))]
    distinct = {row.tobytes(): index for index, row in enumerate(candidates)}
    return np.asarray(candidates[list(distinct.values())[:size]])


def require_positive(estimator: object, *names: str) -> None:
    for name in names:
        value = getattr(estimator, name)
        if isinstance(value, str) or value is None or not value > 0:
            raise DataError(f"{name} is {value!r}; it must be a number above 0")


def _padded(X: Floats, origin: Floats, squares_at: int) -> Floats:
    """Each row with its squared length and a 1, so that one product gives whole distances."""
    padded = np.empty((len(X), X.shape[1] + 2))
    moved = np.subtract(X, origin, out=padded[:, :-2])
    padded[:, -2:] = 1.0
    padded[:, squares_at] = np.einsum("ij,ij->i", moved, moved)
    return padded
