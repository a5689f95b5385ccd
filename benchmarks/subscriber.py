"""A paho subscriber in a process of its own, and the barest one that stores what it hears."""

import json
import multiprocessing
import socket
import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from multiprocessing.connection import Connection
from pathlib import Path
from typing import NamedTuple

import paho.mqtt.client as paho

GROUP_SECONDS = 0.1
Commit = Callable[[list[paho.MQTTMessage]], None]


class Subscriber(NamedTuple):
    pid: int
    pipe: Connection

    def committed(self) -> list[float]:
        """When each of its next `count` messages was committed, by `time.monotonic`."""
        return self.pipe.recv()


@contextmanager
def subscriber(
    start: Callable[[], Commit], port: int, topic: str, count: int, grouped: bool
) -> Iterator[Subscriber]:
    """`start` makes what commits messages: each alone, or if `grouped`, all of 0.1 s."""
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    process = context.Process(target=_listen, args=(start, port, topic, count, grouped, theirs))
    process.start()
    theirs.close()
    try:
        yield Subscriber(ours.recv(), ours)
    finally:
        process.kill()
        process.join()


def bare(db: Path) -> Commit:
    """`json.loads` and a synced insert: no scoring, no receipt, and no check for duplicates."""
    store = sqlite3.connect(db)
    store.execute("PRAGMA journal_mode=WAL")
    store.execute("PRAGMA synchronous=FULL")
    store.execute("CREATE TABLE readings (topic TEXT, time REAL, body BLOB)")

    def commit(messages: list[paho.MQTTMessage]) -> None:
        rows = [(m.topic, json.loads(m.payload)["time"], m.payload) for m in messages]
        with store:
            store.executemany("INSERT INTO readings VALUES (?, ?, ?)", rows)

    return commit


def connect(port: int, on_message: Callable[..., None] | None = None) -> paho.Client:
    client = paho.Client(paho.CallbackAPIVersion.VERSION2)
    client.on_message = on_message
    client.connect("127.0.0.1", port, keepalive=600)
    client.socket().setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return client


def _listen(
    start: Callable[[], Commit],
    port: int,
    topic: str,
    count: int,
    grouped: bool,
    parent: Connection,
) -> None:
    commit, waiting, committed, due = start(), [], [], 0.0
    client = connect(port, lambda _client, _data, message: waiting.append(message))
    client.on_subscribe = lambda *_: parent.send(multiprocessing.current_process().pid)
    client.subscribe(topic)
    while True:
        client.loop(max(due - time.monotonic(), 0) if waiting else 1)
        if waiting and time.monotonic() >= due:
            began = time.monotonic()
            commit(waiting)
            committed += [time.monotonic()] * len(waiting)
            waiting.clear()
            # After a long commit it first reads what has come meanwhile.
            due = max(began + GROUP_SECONDS, time.monotonic() + 0.01) if grouped else 0
            if len(committed) >= count:
                parent.send(committed[:count])
                del committed[:count]
