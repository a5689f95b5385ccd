"""Stored alerts, sent on until they are acknowledged. One may arrive twice; its id tells."""

import asyncio
import json
import logging
import time
import urllib.request
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from http.client import HTTPException
from typing import Any
from urllib.error import URLError

from wearwire.mqtt.link import Link
from wearwire.store import alerts
from wearwire.store.database import StoreUnavailable
from wearwire.wire import topics
from wearwire.worker.worker import Worker

log = logging.getLogger(__name__)

Alerts = list[dict[str, Any]]
_AT_ONCE = 200
_FIRST_PAUSE, _LONGEST_PAUSE = 0.5, 30


class AlertOutbox(ABC):
    """One channel's unsent alerts. `wake` is set by new alerts, and once a second."""

    channel: alerts.Channel

    def __init__(self, worker: Worker, clock: Callable[[], float] = time.time) -> None:
        self._worker, self._clock = worker, clock
        self.wake = asyncio.Event()
        self.sending = False

    async def run(self) -> None:
        failures = 0
        while True:
            await self.wake.wait()
            with suppress(StoreUnavailable):
                if await self.flush():
                    failures = 0
                    continue
            await asyncio.sleep(_pause(failures := failures + 1))

    async def flush(self) -> bool:
        """Send all that is due. False if the receiver cannot be reached."""
        worker = self._worker
        while True:
            self.wake.clear()
            with worker.store.read() as db:
                here = (worker.settings.stream, worker.partitions)
                due = alerts.unsent(db, self.channel, *here, self._clock(), _AT_ONCE)
            if not due:
                return True
            self.sending = True
            try:
                if not await self._send(due):
                    return False
            finally:
                self.sending = False

    @abstractmethod
    async def _send(self, due: Alerts) -> bool:
        """Send some or all of these, in order, and record which. False as for `flush`."""

    def _mark_sent(self, ids: list[int]) -> None:
        if ids:
            with self._worker.store.write(exclusive=False) as db:
                alerts.mark_sent(db, self.channel, ids)


class BrokerOutbox(AlertOutbox):
    channel = "published"

    def __init__(self, worker: Worker, link: Link) -> None:
        super().__init__(worker)
        self._link = link

    async def _send(self, due: Alerts) -> bool:
        messages = ((topics.alerts(alert["stream"]), json.dumps(alert).encode()) for alert in due)
        confirmed = await asyncio.gather(*(self._link.confirm(*message) for message in messages))
        self._mark_sent([alert["id"] for alert, done in zip(due, confirmed, strict=True) if done])
        return all(confirmed)


class WebhookOutbox(AlertOutbox):
    """An alert that the webhook refuses is put off by itself, and the next one goes."""

    channel = "posted"

    def __init__(self, worker: Worker, url: str, clock: Callable[[], float] = time.time) -> None:
        super().__init__(worker, clock)
        self._url = url

    async def _send(self, due: Alerts) -> bool:
        sent, reached = [], True
        for alert in due:
            try:
                await asyncio.to_thread(_post, self._url, alert)
                sent.append(alert["id"])
            except (OSError, HTTPException) as error:
                # urllib raises a plain URLError for what goes wrong before the request has left.
                reached = type(error) is not URLError
                # The address may hold a secret, so the log names only the failure.
                cause = getattr(error, "reason", type(error).__name__)
                if not reached or self._put_off(alert) == 1:
                    log.warning(
                        "the webhook failed (%s); alert %d will be tried again", cause, alert["id"]
                    )
            # A more urgent alert may have been raised.
            if not reached or self.wake.is_set():
                break
        self._mark_sent(sent)
        return reached

    def _put_off(self, alert: dict[str, Any]) -> int:
        """Returns how often it has failed. An old alert is tried more seldom, but for ever."""
        now = self._clock()
        with self._worker.store.write(exclusive=False) as db:
            failures = alerts.count_failure(db, alert["id"])
            pause = max(_pause(failures), (now - alert["raised_at"]) / 60)
            alerts.put_off(db, alert["id"], now + pause)
        return failures


def _pause(failures: int) -> float:
    return float(min(_FIRST_PAUSE * 2 ** min(failures - 1, 10), _LONGEST_PAUSE))


class _NoRedirect(urllib.request.HTTPRedirectHandler):
    """A redirect would turn the POST into a GET, and the alert would count as delivered."""

    def redirect_request(self, *_: object, **__: object) -> None:
        return None


def _post(url: str, alert: dict[str, Any]) -> None:
    headers = {"Content-Type": "application/json", "Idempotency-Key": f"alert-{alert['id']}"}
    request = urllib.request.Request(url, json.dumps(alert).encode(), headers)
    urllib.request.build_opener(_NoRedirect).open(request, timeout=10).close()
