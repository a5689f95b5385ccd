"""Linear algebra on one thread.

numpy and scipy each bring their own BLAS. On many small matrices the two pools of threads spin
against each other, and a fit takes several times longer than on one thread.
"""

from collections.abc import Callable
from functools import cache, wraps
from typing import Any, ParamSpec, TypeVar

import scipy.linalg  # noqa: F401  The controller sees only the libraries that are loaded.
from threadpoolctl import ThreadpoolController

P = ParamSpec("P")
R = TypeVar("R")


@cache
def _libraries() -> list[Any]:
    return list(ThreadpoolController().select(user_api="blas").lib_controllers)


def one_thread(work: Callable[P, R]) -> Callable[P, R]:
    """A decorator. The controller's own `limit` takes longer than scoring a row does."""

    @wraps(work)
    def limited(*args: P.args, **kwargs: P.kwargs) -> R:
        pools = [(pool, count) for pool in _libraries() if (count := pool.get_num_threads()) > 1]
        for pool, _ in pools:
            pool.set_num_threads(1)
        try:
            return work(*args, **kwargs)
        finally:
            for pool, count in pools:
                pool.set_num_threads(count)

    return limited
