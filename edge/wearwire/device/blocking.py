"""A device for programs that do not use asyncio."""

import asyncio
import threading
from collections.abc import Callable, Coroutine, Iterable
from typing import Any, Self, TypeVar

from wearwire.device.asynchronous import CLOSE_SECONDS, AsyncDevice, Status
from wearwire.device.spool import Rejected
from wearwire.mqtt.endpoint import DEFAULT_URL, Endpoint
from wearwire.wire.errors import WearwireError
from wearwire.wire.readings import Reading

T = TypeVar("T")


class Device:
    """`AsyncDevice` on a thread of its own, with the same options and methods.

    It is open once made, and any thread may call it. Callbacks run on the device's thread.
    """

    def __init__(self, name: str, broker: str | Endpoint = DEFAULT_URL, **options: Any) -> None:
        self._device = AsyncDevice(name, broker, **options)
        # Windows' default loop cannot watch paho's socket.
        self._loop = asyncio.SelectorEventLoop()
        self._thread = threading.Thread(target=self._loop.run_forever, name=name, daemon=True)
        self._thread.start()
        try:
            self._call(self._device.__aenter__)
        except BaseException:
            self.close(timeout=0)
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        self.close(timeout=0 if error_type else CLOSE_SECONDS)

    def send(self, reading: Reading) -> None:
        self._call(self._device.send, reading)

    def send_many(self, readings: Iterable[Reading]) -> None:
        self._call(self._device.send_many, list(readings))

    def flush(self, timeout: float | None = None) -> bool:
        return self._call(self._device.flush, timeout)

    def status(self) -> Status:
        return self._call(lambda: _awaitable(self._device.status))

    def rejected(self) -> list[Rejected]:
        return self._call(lambda: _awaitable(self._device.rejected))

    def close(self, timeout: float | None = CLOSE_SECONDS) -> None:
        if self._loop.is_closed():
            return
        try:
            self._call(self._device.close, timeout)
        finally:
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._thread.join()
            self._loop.close()

    def _call(self, method: Callable[..., Coroutine[Any, Any, T]], *arguments: Any) -> T:
        if self._loop.is_closed():
            raise WearwireError("the device is closed")
        if threading.current_thread() is self._thread:
            raise WearwireError(
                "on_risk and on_score cannot call their device; hand the work to another thread"
            )
        future = asyncio.run_coroutine_threadsafe(method(*arguments), self._loop)
        try:
            return future.result()
        finally:
            future.cancel()


async def _awaitable(function: Callable[[], T]) -> T:
    return function()
