"""A device on the caller's asyncio loop."""

import asyncio
import json
import logging
import math
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass, field
from datetime import datetime
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, Self

from wearwire.device.batcher import DEFAULT_AGE, DEFAULT_ROWS, Batcher
from wearwire.device.columns import Columns
from wearwire.device.monitor import CHECKPOINT, DEALT_WITH, Monitor
from wearwire.device.publisher import Publisher
from wearwire.device.restores import stamp, was_restored
from wearwire.device.scorer import Trained, device_model
from wearwire.device.spool import DEFAULT_BYTES, Rejected, Spool
from wearwire.inference.model import Model
from wearwire.mqtt.credentials import sign_in
from wearwire.mqtt.endpoint import DEFAULT_URL, Endpoint
from wearwire.wire import topics
from wearwire.wire.batch import Batch
from wearwire.wire.errors import DataError, WearwireError
from wearwire.wire.frame import Codec
from wearwire.wire.limits import MAX_FRAME_BYTES
from wearwire.wire.readings import Reading, flatten, to_batch
from wearwire.wire.reports import Send
from wearwire.wire.rounding import MaxError, bounded, parse_bounds, rounded
from wearwire.wire.schema import Schema

log = logging.getLogger(__name__)

CLOSE_SECONDS = 5.0


@dataclass(frozen=True)
class Status:
    """Readings since the device was opened, and those in its spool that have no receipt yet.

    With a model, `risk` and `state` are the device's own latest. A summary counts as one reading.
    """

    connected: bool
    receipted: int
    rejected: int
    waiting: int
    lzma_share: float | None = field(default=None, compare=False)
    risk: float | None = None
    state: str | None = None


class AsyncDevice:
    """Batches, spools and delivers one device's readings. Use it in `async with`.

    `spool` is a folder that belongs to this device alone. Without a `schema`, the columns are
    the keys sent so far, and `positive` may name the label whose probability is the risk.
    `on_risk` is called with each message of predictions that a worker publishes for this device.
    `max_packet_bytes` is the broker's limit, if it has one; a larger frame goes in fragments.
    `codec` is "auto", "lzma" (every frame through LZMA) or "plain" (none). `max_error` lets
    numeric features move by up to that much: one bound for all, or a mapping from their names.

    With a `model`, or its file, the device scores each reading as it is sent, link or no link.
    `on_score` then gets a dict for each risk and each change of state, with the keys `reading`,
    `risk`, `state` and `raised`. `send` is "all", "events" or "risks", and `context` the seconds
    of signal that go before and after a suspicious window. docs/edge.md has the details.
    """

    def __init__(
        self,
        name: str,
        broker: str | Endpoint = DEFAULT_URL,
        *,
        spool: str | Path,
        stream: str = topics.DEFAULT_STREAM,
        schema: Schema | None = None,
        positive: str | None = None,
        batch_rows: int = DEFAULT_ROWS,
        batch_age: float = DEFAULT_AGE,
        spool_bytes: int = DEFAULT_BYTES,
        max_packet_bytes: int | None = None,
        codec: str = Codec.AUTO,
        max_error: MaxError = None,
        on_risk: Callable[[dict[str, Any]], None] | None = None,
        model: Model | Trained | str | Path | None = None,
        send: str = Send.ALL,
        context: float | None = None,
        on_score: Callable[[dict[str, Any]], None] | None = None,
    ) -> None:
        self._topic = topics.up(stream, name)
        self._name, self._stream, self._on_risk = name, stream, on_risk
        endpoint = Endpoint.parse(broker) if isinstance(broker, str) else broker
        self._endpoint = sign_in(endpoint, name)
        self._folder, self._spool_bytes = Path(spool), spool_bytes
        self._max_packet_bytes, self._codec = max_packet_bytes, Codec(codec)
        scoring = None if model is None else device_model(model)
        measured = scoring.inputs.measured if scoring else ()
        self._fixed, self._columns = schema, Columns(positive, schema, measured)
        self._bounds = parse_bounds(max_error)
        # Without a schema, a column that is named may not have been sent yet.
        self._bounded = lru_cache(1)(partial(bounded, max_error=self._bounds, strict=bool(schema)))
        self._rejected_at_flush = 0
        self._batcher = Batcher(batch_rows, batch_age)
        self._opened: Publisher | None = None
        self._monitor: Monitor | None = None
        self._on_score = on_score
        # With a model, the monitor holds the open batch: this is its size, and when it closes.
        self._scored_rows, self._scored_deadline = 0, math.inf
        if scoring is not None:
            self._monitor = Monitor(scoring, send, context, self._bounds)
        elif Send(send) is not Send.ALL or context is not None or on_score is not None:
            raise DataError("send, context and on_score need a model")

    async def __aenter__(self) -> Self:
        async with AsyncExitStack() as stack:
            spool = Spool(self._folder, self._spool_bytes, codec=self._codec)
            stack.callback(spool.close)
            # Readings must never go out under another device's name, and so another patient's.
            if spool.notes and spool.notes.get("owner") != self._topic:
                raise DataError(f"the spool in {self._folder} is another device's or stream's")
            spool.note({"owner": self._topic})
            if not self._fixed and "columns" in spool.notes:
                self._columns.schema = Schema.from_json(spool.notes["columns"])
            self._outbox = spool.outbox(self._stream, self._name, "up")
            self._recover(spool)
            stamp(spool)
            stack.callback(stamp, spool)
            publisher = await stack.enter_async_context(Publisher(spool, self._max_packet_bytes))
            publisher.connect([self._outbox], self._endpoint, on_risk=self._on_risk and self._risk)
            self._opened, self._batch_opened = publisher, asyncio.Event()
            self._batch_opened.set()
            publisher.start(self._close_old_batches())
            self._stack = stack.pop_all()
        return self

    async def __aexit__(self, error_type: object, *_: object) -> None:
        await self.close(timeout=0 if error_type else CLOSE_SECONDS)

    async def send(self, reading: Reading) -> None:
        """Returns once the reading is in the spool, and waits only while that is full."""
        await self.send_many([reading])

    async def send_many(self, readings: Iterable[Reading]) -> None:
        """Like `send`, and quicker. If one reading is refused, none is taken."""
        flat = [flatten(reading) for reading in readings]
        # A caller's tight loop would otherwise starve the connection.
        await asyncio.sleep(0)
        await self._publisher.wait_for_room()
        if not flat:
            return
        self._columns.values.settle(flat, self._columns.schema)
        schema = self._fixed or self._columns.schema_for(flat)
        exact = to_batch(flat, schema, strict=self._fixed is not None)
        batch = self._rounded(exact)
        texts = [json.dumps(reading, default=datetime.isoformat) for reading in flat]
        size = max(8 * len(schema.columns), *map(len, texts))
        if size * self._batcher.rows > MAX_FRAME_BYTES // 2:
            raise DataError(
                f"a reading of {size:,} bytes is too large for batches of {self._batcher.rows}; "
                f"a batch takes at most {MAX_FRAME_BYTES // 2:,}"
            )
        if self._monitor is not None:
            self._monitor.check(exact)
            if self._monitor.schema not in (None, schema):
                self._close_batch()
        if schema is not self._columns.schema and schema != self._columns.schema:
            self._close_batch()
            self._publisher.spool.note({"columns": schema.to_json()})
        self._columns.adopt(schema, flat)
        if self._monitor is not None:
            self._score(self._monitor, exact, texts)
            return
        with self._batcher.restored_on_error():
            if full := self._batcher.add(batch, time.monotonic()):
                self._post(full, unbatched=texts[len(texts) - len(self._batcher) :])
            else:
                self._publisher.spool.hold(schema, texts)
        self._batch_opened.set()

    async def flush(self, timeout: float | None = None) -> bool:
        """Send the open batch now. True once every reading is stored.

        False on timeout, and also when a frame has been rejected since the last flush that did
        not time out; `rejected` then says why.
        """
        self._close_batch()
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                await self._publisher.wait_for_receipts()
                before, self._rejected_at_flush = self._rejected_at_flush, self.status().rejected
                return before == self._rejected_at_flush
        return False

    async def close(self, timeout: float | None = CLOSE_SECONDS) -> None:
        """Flush and disconnect. What has no receipt stays in the spool for the next start."""
        if self._opened is not None:
            try:
                await self.flush(timeout)
            finally:
                self._opened = None
                await self._stack.aclose()

    def status(self) -> Status:
        traffic, uplink = self._publisher.traffic["up"], self._publisher.uplinks[self._name]
        waiting = self._outbox.waiting_rows + len(self._batcher)
        counts = uplink.link.connected, traffic.receipted, traffic.rejected
        if (monitor := self._monitor) is None:
            return Status(*counts, waiting, traffic.lzma_share)
        waiting += len(monitor)
        return Status(*counts, waiting, traffic.lzma_share, monitor.risk, monitor.state)

    def rejected(self) -> list[Rejected]:
        """The frames that a worker could not decode, each with its reason."""
        return self._publisher.spool.rejected()

    @property
    def _publisher(self) -> Publisher:
        if self._opened is None:
            raise WearwireError(f"the device {self._name!r} is not open")
        return self._opened

    def _rounded(self, batch: Batch) -> Batch:
        return rounded(batch, self._bounded(batch.schema)) if self._bounds else batch

    def _post(self, batches: list[Batch], unbatched: list[str]) -> None:
        frames = [(self._outbox, batch) for batch in batches]
        self._publisher.post(frames, unbatched=(batches[-1].schema, unbatched))

    def _score(self, monitor: Monitor, batch: Batch, texts: list[str]) -> None:
        # A frame that could not be made last time fails here, before any more is taken.
        if self._scored_rows >= self._batcher.rows:
            self._close_batch(everything=False)
        self._publisher.spool.hold(batch.schema, texts)
        messages, rows, start = [], self._batcher.rows, 0
        while start < len(batch):
            part = slice(start, start := start + rows - self._scored_rows % rows)
            messages += monitor.push(batch.take(part), texts[part])
            self._scored_rows += len(texts[part])
            if self._scored_rows >= rows:
                # The readings are in the journal, so they are taken whatever happens now.
                with suppress(WearwireError):
                    self._close_batch(everything=False, unscored=texts[start:])
        if self._scored_rows:
            self._scored_deadline = min(self._scored_deadline, time.monotonic() + self._batcher.age)
        self._batch_opened.set()
        for message in messages:
            try:
                if self._on_score is not None:
                    self._on_score(message)
            except Exception:
                # Raised from `send`, it would pass for a refusal of readings that were taken.
                log.exception("on_score failed")

    def _close_batch(self, everything: bool = True, unscored: Sequence[str] = ()) -> None:
        """Unless `everything`, a monitor keeps the readings that it cannot decide on yet."""
        if (monitor := self._monitor) is None:
            with self._batcher.restored_on_error():
                if batches := self._batcher.flush():
                    self._post(batches, unbatched=[])
            return

        def commit(sent: list[Batch], notes: dict[str, str], kept: Sequence[str] | None) -> None:
            journal = None if kept is None else (monitor.schema, [*kept, *unscored])
            self._publisher.post([(self._outbox, batch) for batch in sent], notes, journal)

        monitor.close_batch(commit, everything)
        self._scored_rows, self._scored_deadline = 0, math.inf

    async def _close_old_batches(self) -> None:
        while True:
            await self._batch_opened.wait()
            self._batch_opened.clear()
            while (deadline := min(self._batcher.deadline, self._scored_deadline)) < math.inf:
                await asyncio.sleep(deadline - time.monotonic())
                if time.monotonic() >= min(self._batcher.deadline, self._scored_deadline):
                    self._close_batch(everything=False)

    def _recover(self, spool: Spool) -> None:
        """Make a frame of the readings whose batch was open when the last process died."""
        restored = was_restored(spool)
        if (monitor := self._monitor) is not None:
            monitor.recover(spool)

            def commit(
                sent: list[Batch], notes: dict[str, str], kept: Sequence[str] | None
            ) -> None:
                journal = None if kept is None else (monitor.schema, kept)
                spool.append([(self._outbox, b) for b in sent], notes, journal, recovered=True)

            if restored:
                # Any next frame of the old epoch held at least what was decided at the backup.
                monitor.close_batch(commit, everything=False)
            self._scored_deadline = 0 if len(monitor) else math.inf
        elif (held := spool.held()) or spool.notes.get(CHECKPOINT):
            notes = {CHECKPOINT: "", DEALT_WITH: "0"} if spool.notes.get(CHECKPOINT) else {}
            held, frames = held[int(spool.notes.get(DEALT_WITH, 0)) :], []
            if held and (schema := spool.schema(held[0][0])):
                batch = to_batch([json.loads(text) for _, text in held], schema, strict=False)
                frames = [(self._outbox, self._rounded(batch))]
            # It takes the old epoch's next number, so that the store can say if it has them.
            spool.append(frames, notes, (None, []), recovered=restored and not notes)
        if restored:
            spool.start_epoch(self._outbox)

    def _risk(self, payload: bytes) -> None:
        try:
            risks = json.loads(payload)
        except (ValueError, RecursionError):
            return
        if self._on_risk is not None:
            self._on_risk(risks)
