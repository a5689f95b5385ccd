"""Linear algebra on one thread.

numpy and scipy each bring their own BLAS. On many small matrices the two pools of threads spin
against each other, and a fit takes several times longer than on one thread.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import scipy.linalg  # noqa: F401  The controller sees only the libraries that are loaded.
from threadpoolctl import ThreadpoolController


@cache
def _libraries() -> list[Any]:
    return list(ThreadpoolController().select(user_api="blas").lib_controllers)


@contextmanager
def one_thread() -> Iterator[None]:
    """For a `with`, or as a decorator: `@one_thread()`."""
    # The controller's own `limit` takes longer than scoring a row does.
    pools = [(library, count) for library in _libraries() if (count := library.num_threads) > 1]
    for library, _ in pools:
        library.set_num_threads(1)
    try:
        yield
    finally:
        for library, count in pools:
            library.set_num_threads(count)
