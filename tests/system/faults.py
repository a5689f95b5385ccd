"""Processes that can be killed at a commit, a link that can be cut, and a webhook that refuses."""

import json
import multiprocessing
import os
import select
import signal
import socket
import sys
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, HTTPServer

from wearwire.cli.main import wearwire
from wearwire.device.spool_file import SpoolFile
from wearwire.store.database import Store

# Forking from a server that has done the imports makes a restart take no time.
_FORK = multiprocessing.get_context("forkserver")
_FORK.set_forkserver_preload(
    [__name__, "wearwire.worker.service", "wearwire.replay.fleet", "duckdb"]
)
KILL_BEFORE_COMMIT, KILL_AFTER_COMMIT = signal.SIGUSR1, signal.SIGUSR2


def spawn(*arguments):
    """A wearwire command that dies, as by kill -9, at its next commit after either signal."""
    armed = _FORK.Event()
    process = _FORK.Process(target=_run, args=([str(a) for a in arguments], armed), daemon=True)
    process.start()
    assert armed.wait(120)
    return process


def _run(arguments, armed):
    doom = []
    for number in (KILL_BEFORE_COMMIT, KILL_AFTER_COMMIT):
        signal.signal(number, lambda number, _: doom.append(number))

    def doomed(transaction):
        @contextmanager
        def wrapped(*args, **options):
            with transaction(*args, **options) as db:
                yield db
                if KILL_BEFORE_COMMIT in doom:
                    os.kill(os.getpid(), signal.SIGKILL)
            if KILL_AFTER_COMMIT in doom:
                os.kill(os.getpid(), signal.SIGKILL)

        return wrapped

    Store.write, SpoolFile.transaction = doomed(Store.write), doomed(SpoolFile.transaction)
    sys.stdout = sys.stderr
    armed.set()
    wearwire(arguments)


class Relay:
    """Forwards connections from a port of its own to another, both on loopback."""

    def __init__(self, target):
        self._target, self._server = target, socket.create_server(("127.0.0.1", 0))
        self.port, self._open = self._server.getsockname()[1], set()
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self):
        for connection in list(self._open):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def close(self):
        self._server.shutdown(socket.SHUT_RDWR)
        self._server.close()
        self.cut()

    def _accept(self):
        with suppress(OSError):
            while True:
                near = self._server.accept()[0]
                threading.Thread(target=self._forward, args=(near,), daemon=True).start()

    def _forward(self, near):
        self._open.add(near)
        with suppress(OSError), near, socket.create_connection(("127.0.0.1", self._target)) as far:
            while data := (source := select.select([near, far], [], [])[0][0]).recv(65536):
                (far if source is near else near).sendall(data)
        self._open.discard(near)


@contextmanager
def refusing_webhook(subject):
    """It answers 400 to every alert of one subject, and 500 to any other the first time.

    Yields its URL, and the alerts that it saw and that it took, each under its Idempotency-Key.
    """
    seen, taken = [], {}

    class Hook(BaseHTTPRequestHandler):
        def do_POST(self):
            alert = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            key = self.headers["Idempotency-Key"]
            again = key in dict(seen)
            seen.append((key, alert))
            status = 400 if alert["subject"] == subject else 204 if again else 500
            if status == 204:
                taken[key] = alert
            self.send_response(status)
            self.end_headers()

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Hook) as server:
        server.handle_error = lambda *_: None
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/", seen, taken
        finally:
            server.shutdown()
