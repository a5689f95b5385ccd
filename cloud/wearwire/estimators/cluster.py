"""Reach a Dask cluster."""

from typing import Any

from wearwire.wire.errors import WearwireError

_CONNECT_SECONDS = 10
_WORKER_SECONDS = 60


def connect(scheduler: str) -> Any:
    """A client of the scheduler at this address, once it has a worker. Use it in a `with`."""
    import distributed
    from distributed.comm.addressing import resolve_address

    make_client: Any = distributed.Client
    try:
        # A client that is given a malformed address hangs, and prints a traceback, as it closes.
        resolve_address(scheduler)
        client = make_client(scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise WearwireError(f"no Dask scheduler answers at {scheduler}: {error}") from error
    try:
        client.wait_for_workers(1, timeout=_WORKER_SECONDS)
    except TimeoutError as error:
        client.close()
        raise WearwireError(f"the Dask scheduler at {scheduler} has no workers") from error
    return client
