"""Stored alerts, sent on until they are acknowledged. One may arrive twice; its id tells."""

import asyncio
import json
import logging
import urllib.request
from collections.abc import Awaitable, Callable
from contextlib import suppress
from http.client import HTTPException
from typing import Any

from wearwire.mqtt.link import Link
from wearwire.store import alerts
from wearwire.store.database import StoreUnavailable
from wearwire.wire import topics
from wearwire.worker.worker import Worker

log = logging.getLogger(__name__)

Alerts = list[dict[str, Any]]
_AT_ONCE = 200
_LONGEST_PAUSE = 30


class Outbox:
    def __init__(
        self,
        worker: Worker,
        channel: alerts.Channel,
        send: Callable[[Alerts], Awaitable[list[int]]],
    ) -> None:
        """`send` returns the ids of the alerts that got through."""
        self._worker, self._channel, self._send = worker, channel, send
        self.wake = asyncio.Event()

    async def run(self) -> None:
        pause = 0.5
        while True:
            await self.wake.wait()
            self.wake.clear()
            with suppress(StoreUnavailable):
                if await self.flush():
                    pause = 0.5
                    continue
            await asyncio.sleep(pause)
            pause = min(2 * pause, _LONGEST_PAUSE)

    async def flush(self) -> bool:
        """True if nothing is left to send."""
        worker = self._worker
        while True:
            with worker.store.read() as db:
                here = (worker.settings.stream, worker.partitions)
                due = alerts.unsent(db, self._channel, *here, _AT_ONCE)
            if sent := due and await self._send(due):
                with worker.store.write(alone=False) as db:
                    alerts.mark_sent(db, self._channel, sent)
            if len(sent) < _AT_ONCE:
                return len(sent) == len(due)


async def publish(link: Link, due: Alerts) -> list[int]:
    confirmations = (link.confirm(topics.alerts(a["stream"]), json.dumps(a).encode()) for a in due)
    confirmed = await asyncio.gather(*confirmations)
    return [alert["id"] for alert, done in zip(due, confirmed, strict=True) if done]


async def post(url: str, due: Alerts) -> list[int]:
    """In order, stopping at the first failure."""
    sent = []
    for alert in due:
        try:
            await asyncio.to_thread(_post, url, alert)
        except (OSError, HTTPException) as error:
            # The address may hold a secret, so the log names only the failure.
            cause = getattr(error, "reason", type(error).__name__)
            log.warning("the webhook failed (%s); alert %d will be tried again", cause, alert["id"])
            break
        sent.append(alert["id"])
    return sent


class _NoRedirect(urllib.request.HTTPRedirectHandler):
    """A redirect would turn the POST into a GET, and the alert would count as delivered."""

    def redirect_request(self, *_: object, **__: object) -> None:
        return None


def _post(url: str, alert: dict[str, Any]) -> None:
    headers = {"Content-Type": "application/json", "Idempotency-Key": f"alert-{alert['id']}"}
    request = urllib.request.Request(url, json.dumps(alert).encode(), headers)
    urllib.request.build_opener(_NoRedirect).open(request, timeout=10).close()
