"""Processes that can be killed at a commit, and a link that can be cut."""

import multiprocessing
import os
import select
import signal
import socket
import sys
import threading
from contextlib import contextmanager, suppress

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
