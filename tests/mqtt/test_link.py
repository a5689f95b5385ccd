import asyncio
import json
import os
import signal
import socket
import subprocess
from contextlib import asynccontextmanager

import psutil
import pytest

from tests.receipting import client
from tests.support import WEARWIRE, wait_for
from wearwire.mqtt import connection
from wearwire.mqtt.broker import local_broker
from wearwire.mqtt.link import Endpoint, Link
from wearwire.wire.errors import DataError
from wearwire.wire.limits import MAX_FRAME_BYTES


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():
            await asyncio.sleep(0.005)


@asynccontextmanager
async def linked(broker, *filters):
    link = Link(Endpoint.parse(broker.url), "test", lambda *message: link.heard.append(message))
    link.heard = []
    link.subscribe(filters)
    assert not link.publish("early", b"")
    task = asyncio.create_task(link.run())
    await until(lambda: link.connected)
    yield link
    task.cancel()
    await asyncio.wait([task])
    assert not link.connected


def test_messages_pass_in_order_up_to_the_largest_frame(any_broker):
    sent = [("a/1", bytes([n])) for n in range(200)] + [("a/2", os.urandom(MAX_FRAME_BYTES))]

    async def run():
        async with linked(any_broker, "a/+") as link:
            assert all(link.publish(*message) for message in sent)
            await until(lambda: len(link.heard) == len(sent))
            assert link.heard == sent
            assert await link.confirm("alerts", b"now")

    with client(any_broker, "alerts") as other:
        asyncio.run(run())
        assert wait_for(lambda: other.heard) == [("alerts", b"now")]


def test_subscriptions_are_replaced_and_outlive_the_broker(mosquitto, caplog):
    async def run():
        async with linked(mosquitto, "old") as link:
            link.subscribe(["new"])
            for topic in ("old", "new"):
                link.publish(topic, b"1")
            await until(lambda: link.heard)
            mosquitto.process.kill()
            mosquitto.process.wait()
            assert not await link.confirm("new", b"lost")
            await asyncio.sleep(0.3)
            assert not link.publish("new", b"not queued")
            with local_broker(mosquitto.port):
                await until(lambda: link.connected)
                for topic in ("old", "new"):
                    link.publish(topic, b"2")
                await until(lambda: len(link.heard) > 1)
            assert link.heard == [("new", b"1"), ("new", b"2")]

    asyncio.run(run())
    assert caplog.text.count("waiting for the broker") == 1


def test_a_broker_that_hangs_fills_no_memory_and_is_given_up(mosquitto, monkeypatch):
    monkeypatch.setattr(connection, "KEEPALIVE_SECONDS", 1)

    async def run():
        async with linked(mosquitto) as link:
            mosquitto.process.send_signal(signal.SIGSTOP)
            taken = sum(link.publish("x", bytes(1 << 20)) for _ in range(200))
            assert 0 < taken < 64
            await until(lambda: not link.connected)

    asyncio.run(run())


def test_a_fault_in_the_handler_ends_the_link_loudly(mosquitto):
    link = Link(
        Endpoint.parse(mosquitto.url), "t", lambda *_: 1 / 0, lambda: link.publish("x", b"")
    )
    link.subscribe(["x"])
    with pytest.raises(ZeroDivisionError):
        asyncio.run(asyncio.wait_for(link.run(), 30))


def test_an_endpoint_never_shows_its_password():
    endpoint = Endpoint.parse("mqtts://ann:p%40ss@[::1]")
    assert (endpoint.username, endpoint.password) == ("ann", "p@ss")
    assert str(endpoint) == "mqtts://[::1]:8883"
    assert "p@ss" not in repr(endpoint)


@pytest.mark.parametrize(
    "url", ["localhost:1883", "http://a:secret@h", "mqtt://a:secret", "mqtt://", "mqtt://a..b"]
)
def test_a_malformed_url_is_refused_without_being_quoted(url):
    with pytest.raises(DataError, match="looks like mqtt://") as refusal:
        Endpoint.parse(url)
    assert "secret" not in str(refusal.value)


def test_a_port_in_use_is_one_message_and_exit_2():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        done = subprocess.run(
            [*WEARWIRE, "broker", f"--port={port}"], capture_output=True, text=True
        )
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert f"port {port}" in done.stderr
    assert "in use" in done.stderr


@pytest.mark.parametrize(
    ("engine", "ending", "status"), [("amqtt", signal.SIGTERM, 0), ("auto", signal.SIGKILL, -9)]
)
def test_the_broker_command_listens_on_loopback_and_leaves_no_process(engine, ending, status):
    command = [*WEARWIRE, "broker", "--port=0", "--json"]
    environment = os.environ | {"WEARWIRE_BROKER_ENGINE": engine}
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=environment) as parent:
        try:
            started = json.loads(parent.stdout.readline())
            children = psutil.Process(parent.pid).children()
            sockets = psutil.Process(started["pid"]).net_connections()
        finally:
            parent.send_signal(ending)
    assert parent.returncode == status
    assert engine in ("auto", started["engine"])
    assert [s.laddr for s in sockets if s.status == "LISTEN"] == [("127.0.0.1", started["port"])]
    wait_for(lambda: all(map(ended, children)))


def ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_filters_go_eight_at_a_time_and_the_link_is_ready_after_the_last_answer():
    filters, groups, ready_before_answer = [f"topic/{n:02}" for n in range(18)], [], []

    async def broker(reader, writer):
        async def packet():
            kind, size = await reader.readexactly(2)
            return kind, await reader.readexactly(size)

        await packet()
        writer.write(b"\x20\x02\x00\x00")
        for kind, body in [await packet() for _ in range(3)]:
            groups.append((kind, count := body.count(b"topic/")))
            await asyncio.sleep(0.05)
            ready_before_answer.append(link.connected)
            writer.write(bytes([0x90, 2 + count]) + body[:2] + bytes(count))
        for kind, body in [await packet() for _ in range(3)]:
            groups.append((kind, body.count(b"topic/")))
        writer.close()

    async def run():
        nonlocal link
        async with await asyncio.start_server(broker, "127.0.0.1", 0) as server:
            link = Link(Endpoint(*server.sockets[0].getsockname()), "test", print)
            link.subscribe(filters)
            task = asyncio.create_task(link.run())
            await until(lambda: link.connected)
            link.subscribe([])
            await until(lambda: len(groups) == 6)
            task.cancel()

    link = None
    asyncio.run(run())
    assert groups == [(kind, count) for kind in (0x82, 0xA2) for count in (8, 8, 2)]
    assert ready_before_answer == [False] * 3
