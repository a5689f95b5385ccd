"""Linear algebra on one thread.

numpy and scipy each bring their own BLAS. On many small matrices the two pools of threads spin
against each other, and a fit takes several times longer than on one thread.
"""

import sys
from collections.abc import Callable
from functools import cache, wraps
from typing import Any, ParamSpec, TypeVar

from threadpoolctl import ThreadpoolController

P = ParamSpec("P")
R = TypeVar("R")


@cache
def _libraries(with_scipy: bool) -> list[Any]:
    """The controller sees only what is loaded, so it looks again once SciPy's BLAS is."""
    return list(ThreadpoolController().select(user_api="blas").lib_controllers)


def one_thread(work: Callable[P, R]) -> Callable[P, R]:
    """A decorator. The controller's own `limit` takes longer than scoring a row does."""

    @wraps(work)
    def limited(*args: P.args, **kwargs: P.kwargs) -> R:
        libraries = _libraries("scipy.linalg" in sys.modules)
        pools = [(pool, count) for pool in libraries if (count := pool.get_num_threads()) > 1]
        for pool, _ in pools:
            pool.set_num_threads(1)
        try:
            return work(*args, **kwargs)
        finally:
            for pool, count in pools:
                pool.set_num_threads(count)

    return limited
