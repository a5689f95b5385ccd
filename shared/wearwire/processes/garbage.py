"""Python's collector of cycles, set for a process that loads large libraries."""

import atexit
import gc

# Python 3.11 collects after every 700 new objects, and scikit-learn alone loads 100,000.
NEW_OBJECTS = 20_000


def collect_seldom() -> None:
    """Collect less often, and not at all on the way out. Call it before the large imports."""
    gc.set_threshold(NEW_OBJECTS)
    atexit.register(gc.freeze)
