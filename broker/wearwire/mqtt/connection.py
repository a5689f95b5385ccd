"""One connection to a broker: a paho client whose socket the asyncio loop watches."""

import asyncio
import socket
import ssl
from collections.abc import Callable, Iterable, Set
from contextlib import suppress
from typing import Any, cast

from paho.mqtt.client import Client, MQTTMessage, MQTTMessageInfo
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.reasoncodes import ReasonCode

from wearwire.mqtt import tls
from wearwire.mqtt.endpoint import Endpoint
from wearwire.wire.errors import WearwireError

KEEPALIVE_SECONDS = 20
# paho queues without limit behind a broker that has stopped reading.
MAX_UNWRITTEN_BYTES = 32 << 20
# How many packets one connection reads before the loop's other work gets a turn.
READ_BURST = 512
# AWS IoT Core takes no more in one request.
FILTERS_AT_ONCE = 8
CLOSED = "the connection was closed"


class Connection:
    """Used once, until it is lost. Handlers run on the loop, outside paho's locks."""

    def __init__(
        self,
        endpoint: Endpoint,
        client_id: str,
        filters: frozenset[str],
        on_message: Callable[[str, bytes], None],
        on_ready: Callable[[], None],
    ) -> None:
        self.ready = self.was_ready = False
        self._endpoint, self._filters = endpoint, filters
        self._on_message, self._on_ready = on_message, on_ready
        self._loop = asyncio.get_running_loop()
        self._ended = asyncio.Event()
        self._error: Exception | None = None
        self._events: list[MQTTMessage | Callable[[], None]] = []
        self._unconfirmed: dict[MQTTMessageInfo, asyncio.Future[bool]] = {}
        self._subscribing: dict[int | None, list[str]] = {}
        self._accepted = self._writing = False
        self._unwritten = 0

        self._client = client = Client(
            CallbackAPIVersion.VERSION2, client_id, reconnect_on_failure=False
        )
        if endpoint.username is not None:
            client.username_pw_set(endpoint.username, endpoint.password)
        if endpoint.tls:
            files = endpoint.ca_file, endpoint.cert_file, endpoint.key_file
            client.tls_set_context(tls.client_context(*files))
        client.on_socket_open = self._opened
        events = self._events
        client.on_message = lambda _client, _data, message: events.append(message)
        client.on_connect = lambda _client, _data, _flags, code, _properties: events.append(
            lambda: self._answered(code)
        )
        client.on_subscribe = lambda _client, _data, request, codes, _properties: events.append(
            lambda: self._subscribed(request, codes)
        )

    async def run(self) -> str:
        """Returns the reason once the connection is lost or could not be made."""
        client, endpoint = self._client, self._endpoint
        try:
            await asyncio.to_thread(client.connect, endpoint.host, endpoint.port, KEEPALIVE_SECONDS)
        except OSError as error:
            if refusal := tls.refusal(error, endpoint):
                raise WearwireError(refusal) from error
            return error.strerror or str(error)
        if client.socket() is None:
            return self._why_closed()
        client.on_socket_close = self._closing
        try:
            self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._loop.add_reader(self._socket.fileno(), self._read)
            while not self._ended.is_set():
                client.loop_misc()
                self._flush()
                with suppress(TimeoutError):
                    async with asyncio.timeout(KEEPALIVE_SECONDS / 4):
                        await self._ended.wait()
            if self._error is not None:
                raise self._error
            return self._why_closed()
        finally:
            if client.socket() is not None:
                client.disconnect()
            if client.socket() is not None:
                self._closing()
                self._socket.close()

    def _opened(self, _client: Client, _data: object, opened: object) -> None:
        self._socket = cast(socket.socket, opened)

    def _why_closed(self) -> str:
        """Raises if the broker refused this client's certificate."""
        if refusal := tls.refusal(getattr(self._socket, "failure", None), self._endpoint):
            raise WearwireError(refusal)
        expected = "a client certificate" if self._endpoint.tls else "mqtts://"
        return CLOSED if self._accepted else f"{CLOSED} (does it expect {expected}?)"

    def subscribe(self, filters: frozenset[str]) -> None:
        before, self._filters = self._filters, filters
        if self._accepted:
            self._change_subscriptions(before)

    def publish(self, topic: str, payload: bytes, qos: int) -> MQTTMessageInfo | None:
        if not self.ready or self._unwritten > MAX_UNWRITTEN_BYTES:
            return None
        info = self._client.publish(topic, payload, qos)
        self._unwritten += len(payload)
        self._watch_writes()
        return info if self.ready else None

    def publish_all(self, messages: Iterable[tuple[str, bytes]]) -> None:
        """In as few packets as the system allows: each costs both ends more than a message does."""
        if not self.ready or self._unwritten > MAX_UNWRITTEN_BYTES:
            return
        client = self._client
        # With this callback paho only queues, and leaves the writing to its caller.
        client.on_socket_register_write = lambda *_: None
        try:
            for topic, payload in messages:
                client.publish(topic, payload)
                self._unwritten += len(payload)
        finally:
            client.on_socket_register_write = None
            self._cork(True)
            self._flush()
            self._cork(False)

    def _cork(self, held: bool) -> None:
        if self.ready and hasattr(socket, "TCP_CORK"):
            self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_CORK, held)

    async def confirm(self, topic: str, payload: bytes) -> bool:
        if (info := self.publish(topic, payload, qos=1)) is None:
            return False
        self._unconfirmed[info] = self._loop.create_future()
        try:
            return await self._unconfirmed[info]
        finally:
            del self._unconfirmed[info]

    def _answered(self, code: ReasonCode) -> None:
        if code == "Server unavailable":
            return
        if code.is_failure:
            name = self._endpoint.username
            who = "a client with no user name" if name is None else f"the user {name}"
            raise WearwireError(
                f"the broker at {self._endpoint} refused {who} ({str(code).lower()}); "
                "check the user name and the password"
            )
        self._accepted = True
        self._change_subscriptions(frozenset())
        self._become_ready()

    def _change_subscriptions(self, before: frozenset[str]) -> None:
        for added in _in_groups(self._filters - before):
            _, request = self._client.subscribe([(topic, 0) for topic in added])
            self._subscribing[request] = added
        for removed in _in_groups(before - self._filters):
            self._client.unsubscribe(removed)
        self._watch_writes()

    def _subscribed(self, request: int, codes: list[ReasonCode]) -> None:
        answers = zip(self._subscribing.pop(request, []), codes, strict=False)
        if refused := ", ".join(topic for topic, code in answers if code.is_failure):
            raise WearwireError(f"the broker at {self._endpoint} refused to subscribe to {refused}")
        self._become_ready()

    def _become_ready(self) -> None:
        if not self.ready and not self._subscribing and self._client.socket() is not None:
            self.ready = self.was_ready = True
            self._on_ready()

    def _read(self) -> None:
        try:
            for _ in range(READ_BURST):
                self._client.loop_read()
                if not self._events:
                    break
                while self._events:
                    event = self._events.pop(0)
                    if isinstance(event, MQTTMessage):
                        self._on_message(event.topic, bytes(event.payload))
                    else:
                        event()
        except Exception as error:
            self._error = error
            self._ended.set()
        if self._ended.is_set():
            return
        for info, confirmed in self._unconfirmed.items():
            if not confirmed.done() and info.is_published():
                confirmed.set_result(True)
        # Bytes that TLS has already decrypted do not make the socket readable.
        if isinstance(self._socket, ssl.SSLSocket) and self._socket.pending():
            self._loop.call_soon(self._read)
        self._watch_writes()

    def _flush(self) -> None:
        self._client.loop_write()
        self._watch_writes()

    def _watch_writes(self) -> None:
        waiting = self._client.want_write()
        if not waiting:
            self._unwritten = 0
        if waiting != self._writing and self._client.socket() is not None:
            self._writing = waiting
            if waiting:
                self._loop.add_writer(self._socket.fileno(), self._flush)
            else:
                self._loop.remove_writer(self._socket.fileno())

    def _closing(self, *_: Any) -> None:
        self.ready = False
        self._loop.remove_reader(self._socket.fileno())
        self._loop.remove_writer(self._socket.fileno())
        for confirmed in self._unconfirmed.values():
            if not confirmed.done():
                confirmed.set_result(False)
        self._ended.set()


def _in_groups(filters: Set[str]) -> list[list[str]]:
    ordered = sorted(filters)
    return [ordered[at : at + FILTERS_AT_ONCE] for at in range(0, len(ordered), FILTERS_AT_ONCE)]
