"""A ridge read-out kept as sums: H'H for each class, in an array of (classes, width, width).

H starts with a column of ones, so row 0 of a class's matrix holds its count and then its sum of
H, which is all that H'T needs. Only the upper triangles are kept. BLAS wants Fortran order, so it
is handed transposes, in which they are the lower triangles.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import blas, lapack

from wearwire.features.inputs import Floats

Codes = NDArray[np.intp]

ALPHA = 100.0
# Up to here, a rank-one update for each row is cheaper than one Cholesky solve.
FEW_ROWS = 8
# Rounding builds up in the recursion and not in the sums, so they are solved again this often.
MOST_UPDATES = 2048
# Single precision has 24 bits. Multiples of 1/128 within ±1 have products of 14 bits, so it adds up
# this many of them without rounding.
EXACT_ROWS = 1024
# Numbers of this size are 1/128 apart in single precision.
_COARSE = np.float32(1.5 * 2**16)


def to_grid(H: Floats) -> Floats:
    """Round single-precision activations to multiples of 1/128, in place."""
    H += _COARSE
    H -= _COARSE
    return H


def add_rows(
    sums: Floats, H: Floats, codes: Codes, weights: Floats | None = None, sign: float = 1.0
) -> None:
    """Add each row to its class's matrix, in place. Rows with the code -1 are left out.

    Single-precision rows come from `to_grid` and have no weights. Their sums are exact, so they are
    the same in any order, and a row that is taken back leaves no trace.
    """
    if weights is not None:
        H = H * np.sqrt(weights)[:, None]
    for code in (present := set(codes.tolist())) - {-1}:
        if H.dtype == np.float32:
            own = H.compress(codes == code, axis=0) if len(present) > 1 else H
            for start in range(0, len(own), EXACT_ROWS):
                sums[code] += blas.ssyrk(sign, own[start : start + EXACT_ROWS].T, lower=True).T
        elif len(H) == 1:
            blas.dsyr(sign, H[0], a=sums[code].T, lower=True, overwrite_a=True)
        else:
            blas.dsyrk(
                sign, H[codes == code].T, beta=1.0, c=sums[code].T, lower=True, overwrite_c=True
            )


def count(sums: Floats) -> float:
    """The weight of all rows so far."""
    return float(sum(sums[:, 0, 0].tolist()))


def solve(sums: Floats, alpha: float, class_weights: Floats | None = None) -> tuple[Floats, Floats]:
    """The coefficients (width, classes) for 0/1 targets, and the Cholesky factor that gave them."""
    classes, size, _ = sums.shape
    weights = np.ones(classes) if class_weights is None else class_weights
    system = weights @ sums.reshape(classes, -1)
    system[size + 1 :: size + 1] += alpha
    # The intercept is not penalised, so with no rows its equation would read 0 = 0.
    if system[0] < 1e-9:
        system[0] = 1.0
    factor, failed = lapack.dpotrf(
        system.reshape(size, size).T, lower=True, overwrite_a=True, clean=False
    )
    if failed:
        raise np.linalg.LinAlgError(
            "the sums have no solution: alpha is too small, or rows were taken back "
            "that had not been learned"
        )
    coef, _ = lapack.dpotrs(factor, sums[:, 0].T * weights, lower=True)
    return coef, factor


def invert(factor: Floats) -> Floats:
    """P of Liang's recursion, from the Cholesky factor."""
    inverse: Floats = lapack.dpotri(factor, lower=True)[0]
    return inverse


def update(coef: Floats, inverse: Floats, h: Floats, code: int, weight: float) -> None:
    """One row of Liang's recursion, in place: the same result as solving again, in O(width^2).

    `coef` is in Fortran order, as `solve` returns it.
    """
    direction = blas.dsymv(1.0, inverse, h, lower=True)
    gain = weight / (1.0 + weight * blas.ddot(h, direction))
    error = h.dot(coef)
    error[code] -= 1.0
    blas.dger(-gain, direction, error, a=coef, overwrite_a=True)
    blas.dsyr(-gain, direction, a=inverse, lower=True, overwrite_a=True)
