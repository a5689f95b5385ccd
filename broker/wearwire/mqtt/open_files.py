"""Each connection is an open file, and the usual limit is 1,024."""

import sys
from contextlib import suppress

from wearwire.wire.errors import DataError

# For everything in a process that is not a connection.
SPARE_FILES = 64
# Mosquitto sizes a table by the limit, so an unlimited one is not asked for.
MOST_FILES = 200_000


def allow_connections(count: int) -> None:
    """Raise the open-file limit of this process and its children as far as the system permits."""
    if sys.platform == "win32":
        return
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    needed = count + SPARE_FILES
    for wanted in (needed, MOST_FILES if hard == resource.RLIM_INFINITY else min(hard, MOST_FILES)):
        if soft != resource.RLIM_INFINITY and soft < wanted:
            with suppress(ValueError, OSError):
                resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
                soft = wanted
    if soft != resource.RLIM_INFINITY and soft < needed:
        raise DataError(
            f"{count:,} devices need a connection each, but this process may open at most "
            f"{hard:,} files; use fewer devices, or raise the limit (ulimit -Hn)"
        )
