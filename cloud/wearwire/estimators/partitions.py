"""The ensemble's rows, cut into partitions, and the map that fits an expert on each."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from wearwire.estimators.cluster import connect
from wearwire.estimators.margins import signs_of
from wearwire.estimators.smooth_svm import design, solve
from wearwire.features.inputs import Floats, Indices
from wearwire.inference.kernels import Kernel

USUAL_ROWS, MOST_ROWS, USUAL_COUNT = 2_000, 100_000, 16
FUSION_ROWS = 10_000
STEPS_PER_ROUND = 20
# Each thread holds one partition's kernel matrix, and below this many rows threads only wait.
MOST_THREADS, THREADED_ROWS = 4, 50_000


@dataclass
class Partition:
    """Prepared rows, by rising id.

    `changed` counts the rows touched since its expert was fitted. `scores` keeps each expert's
    margins on the `probe` rows, so that the reduce recomputes only those that have gone stale.
    """

    ids: Indices
    X: Floats
    codes: Indices
    changed: int = 0
    scores: dict[int, Floats] = field(default_factory=dict)

    def edit(self, drop: Indices, ids: Indices, X: Floats, codes: Indices) -> None:
        """Take out the rows `drop` and put in others. A changed row is in both."""
        kept = ~np.isin(self.ids, drop)
        merged = np.concatenate([self.ids[kept], ids])
        order = np.argsort(merged, kind="stable")
        self.ids = merged[order]
        self.X = np.concatenate([self.X[kept], X])[order]
        self.codes = np.concatenate([self.codes[kept], codes])[order]
        self.changed += len(np.union1d(drop, ids))
        self.scores.clear()

    def probe(self, index: int, count: int) -> Indices:
        """This partition's share of the rows that the fuser learns from, classes in proportion."""
        size = min(len(self.ids), max(FUSION_ROWS // count, len(self.ids) // 50))
        places = (np.arange(size) + (index + 0.5) / count) * len(self.ids) / max(size, 1)
        return np.argsort(self.codes, kind="stable")[places.astype(np.intp)]


@dataclass(frozen=True)
class ExpertSolver:
    """The settings that every expert is fitted with."""

    kernel: Kernel
    classes: int
    nu: float
    smoothing: float
    tol: float

    def advance(
        self, X: Floats, codes: Indices, centres: Floats, weights: Floats
    ) -> tuple[Floats, bool]:
        """The map: one round of Newton's steps from `weights`, and whether they converged."""
        E, signs = design(self.kernel, X, centres), signs_of(codes, self.classes)
        return solve(E, signs, self.nu, self.smoothing, self.tol, weights, STEPS_PER_ROUND)


def partition_count(codes: Indices) -> int:
    """Enough to bound each one's memory; otherwise so few that each holds every class."""
    counts = np.bincount(codes)
    usual = min(max(2, len(codes) // USUAL_ROWS), USUAL_COUNT, counts[counts > 0].min())
    return int(max(usual, -(-len(codes) // MOST_ROWS)))


@contextmanager
def mapper(
    scheduler: str | None, threads: int | None, rows: int
) -> Iterator[Callable[[Callable[..., Any], Sequence[tuple[Any, ...]]], list[Any]]]:
    """Yields `map(function, arguments)` on Dask: on a cluster, or else on its local scheduler."""
    if scheduler is not None:
        with connect(scheduler) as client:
            # The rows are part of each task, not scattered, so a lost worker's task can run again.
            yield lambda function, calls: client.gather(
                [client.submit(function, *arguments, pure=False) for arguments in calls]
            )
        return

    import dask

    if threads is None:
        threads = min(MOST_THREADS, os.cpu_count() or 1) if rows >= THREADED_ROWS else 1
    local: Any = dask
    yield lambda function, calls: list(
        local.compute(
            *(local.delayed(function, pure=False)(*arguments) for arguments in calls),
            scheduler="threads" if threads > 1 else "synchronous",
            num_workers=threads,
            optimize_graph=False,
        )
    )
