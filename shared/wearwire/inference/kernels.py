"""The kernels of the kernel ELM and the SVMs, and the function that each of them learns."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from wearwire.features.inputs import Floats
from wearwire.inference.threads import one_thread

KERNELS = ("linear", "quadratic", "polynomial", "rbf", "sigmoid")
# A block of this many cells stays in the processor's cache between the product and the exponential.
BLOCK_CELLS = 1 << 17


@dataclass(frozen=True)
class Kernel:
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

    def __call__(self, X: Floats, Z: Floats) -> Floats:
        values = np.empty((len(X), len(Z)))
        for rows, block in self.blocks(X, Z):
            values[rows] = block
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


@dataclass(frozen=True, eq=False)
class KernelExpansion:
    """K(X, centres) @ coef + intercept, without ever holding that matrix."""

    kernel: Kernel
    centres: Floats
    coef: Floats
    intercept: Floats | float = 0.0

    @one_thread
    def __call__(self, X: Floats) -> Floats:
        values = np.empty((len(X), self.coef.shape[1]))
        for rows, block in self.kernel.blocks(X, self.centres):
            values[rows] = block @ self.coef
        return values + self.intercept


def row_blocks(rows: int, columns: int) -> Iterator[slice]:
    size = max(128, BLOCK_CELLS // max(columns, 1))
    return (slice(start, start + size) for start in range(0, rows, size))


def _padded(X: Floats, origin: Floats, squares_at: int) -> Floats:
    """Each row with its squared length and a 1, so that one product gives whole distances."""
    padded = np.empty((len(X), X.shape[1] + 2))
    moved = np.subtract(X, origin, out=padded[:, :-2])
    padded[:, -2:] = 1.0
    padded[:, squares_at] = np.einsum("ij,ij->i", moved, moved)
    return padded
