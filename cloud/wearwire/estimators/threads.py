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
def _controller() -> Any:
    return ThreadpoolController()


@contextmanager
def one_thread() -> Iterator[None]:
    """For a `with`, or as a decorator: `@one_thread()`."""
    with _controller().limit(limits=1, user_api="blas"):
        yield
