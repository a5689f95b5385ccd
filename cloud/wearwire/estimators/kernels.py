"""The kernel that an estimator's settings describe, and the rows that a reduced kernel keeps."""

from typing import Any

import numpy as np

from wearwire.estimators.base import require_positive
from wearwire.estimators.folds import stratified_sample
from wearwire.features.inputs import Floats, Indices
from wearwire.inference.kernels import KERNELS, Kernel
from wearwire.wire.errors import DataError


def kernel_of(estimator: Any, X: Floats) -> Kernel:
    """Without `gamma`, it is `relative_gamma` over the rows' total variance."""
    if estimator.kernel not in KERNELS:
        raise DataError(f"kernel is {estimator.kernel!r}; choose from {', '.join(KERNELS)}")
    require_positive(estimator, "relative_gamma", "degree", optional=["gamma"])
    gamma = estimator.gamma
    if gamma is None:
        spread = X[:: max(1, len(X) // 10_000)].var(axis=0).sum()
        gamma = estimator.relative_gamma / (spread or 1.0)
    return Kernel(estimator.kernel, float(gamma), int(estimator.degree), float(estimator.coef0))


def pick_centres(X: Floats, codes: Indices, size: int, rng: np.random.Generator) -> Floats:
    """The centres of a reduced kernel. Repeated rows are passed over, as they would add nothing."""
    candidates = X[rng.permutation(stratified_sample(codes, 4 * size, rng))]
    distinct = {row.tobytes(): index for index, row in enumerate(candidates)}
    return np.asarray(candidates[list(distinct.values())[:size]])
