"""Feature selection by minimum redundancy and maximum relevance."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import entr
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from wearwire.estimators.base import require_positive
from wearwire.features.inputs import Floats, Indices
from wearwire.wire.errors import DataError

CRITERIA = ("difference", "quotient")
BINS = 4
EDGE_ROWS = 10_000
# In nats. Without it, the quotient would prefer noise that happens to overlap with nothing.
LEAST_REDUNDANCY = 0.01

Bits = NDArray[np.uint64]


@dataclass(eq=False, repr=False)
class MRMR(SelectorMixin, BaseEstimator):
    """Keep the features that tell most about the class and least about each other.

    Peng, Long and Ding 2005, doi:10.1109/TPAMI.2005.159. The first feature has the most mutual
    information with the class. Each next one has the highest relevance for its mean redundancy
    with those chosen. Constant features come last.

    Parameters
    ----------
    n_features : how many to keep; by default half.
    criterion : "difference" subtracts the redundancy from the relevance, and "quotient" divides.
    bins : the quantiles into which each feature is cut to measure information.

    Attributes
    ----------
    order_ : the chosen columns, best first.
    relevance_ : every column's information about the class, in nats.

    Examples
    --------
    >>> X = [[0, 0, 1], [0, 0, 0], [1, 1, 1], [1, 1, 1], [0, 0, 1], [1, 1, 0]]
    >>> MRMR(n_features=2).fit(X, [0, 0, 1, 1, 1, 1]).order_.tolist()
    [0, 2]
    """

    n_features: int | None = None
    criterion: str = "difference"
    bins: int = BINS

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        rows, labels = validate_data(self, X, y, dtype=np.float64)
        check_classification_targets(labels)
        require_positive(self, "bins", optional=["n_features"])
        wanted = self.n_features or max(1, rows.shape[1] // 2)
        self.order_, self.relevance_ = rank(rows, labels, wanted, self.criterion, self.bins)
        return self

    def _get_support_mask(self) -> NDArray[np.bool_]:
        check_is_fitted(self)
        return np.isin(np.arange(self.n_features_in_), self.order_)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def rank(
    X: Floats, y: NDArray[Any], wanted: int, criterion: str, bins: int = BINS
) -> tuple[Indices, Floats]:
    """The first `wanted` columns in mRMR's order, and the relevance of all."""
    if criterion not in CRITERIA:
        raise DataError(f"criterion is {criterion!r}; choose from {', '.join(CRITERIA)}")
    members = _bin_members(X, bins)
    relevance = _information(members, _pack(y == np.unique(y)[:, None]), len(X))
    constant = np.bitwise_count(members).sum(axis=2).max(axis=0) == len(X)
    handicap = np.where(constant, -1e9, 0.0)
    order = [int(np.argmax(relevance + handicap))]
    overlap = np.zeros(X.shape[1])
    while len(order) < min(wanted, X.shape[1]):
        handicap[order[-1]] = -np.inf
        overlap += _information(members, members[:, order[-1]], len(X))
        redundancy = overlap / len(order)
        if criterion == "difference":
            merit = relevance - redundancy
        else:
            merit = relevance / np.maximum(redundancy, LEAST_REDUNDANCY)
        order.append(int(np.argmax(merit + handicap)))
    return np.array(order), relevance


def _bin_members(X: Floats, bins: int) -> Bits:
    """For each bin and column, the rows in it as a bit set: counting pairs is then one AND."""
    ordered = np.sort(X[:: -(-len(X) // EDGE_ROWS)].T, axis=1)
    at_least = [_pack(np.ones(X.T.shape, dtype=bool))]
    for share in np.arange(1, bins) / bins:
        edge = ordered[:, int(share * ordered.shape[1]), None]
        # Tied values go where their middle rank lies, so a rare yes or a rare no keeps its own bin.
        middle = ((ordered < edge).mean(axis=1) + (ordered <= edge).mean(axis=1)) / 2
        threshold = np.where(middle >= share, edge[:, 0], np.nextafter(edge[:, 0], np.inf))
        at_least.append(_pack((threshold <= X).T))
    members = np.stack(at_least)
    members[:-1] ^= members[1:]
    return members


def _pack(flags: NDArray[np.bool_]) -> Bits:
    packed = np.zeros((len(flags), -(-flags.shape[1] // 64) * 8), dtype=np.uint8)
    packed[:, : -(-flags.shape[1] // 8)] = np.packbits(flags, axis=1)
    return packed.view(np.uint64)


def _information(members: Bits, other: Bits, rows: int) -> Floats:
    """The mutual information of every column with one more variable."""
    joint = np.stack([np.bitwise_count(members & group).sum(axis=2) for group in other]) / rows
    apart = entr(joint.sum(axis=0)).sum(axis=0) + entr(joint.sum(axis=1)).sum(axis=0)
    information: Floats = np.maximum(apart - entr(joint).sum(axis=(0, 1)), 0.0)
    return information
