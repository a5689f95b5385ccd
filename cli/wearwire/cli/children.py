"""Other wearwire commands as child processes that never outlive their parent."""

import importlib
import json
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from queue import SimpleQueue
from typing import Any, Self

from wearwire.cli.__main__ import main
from wearwire.wire.errors import WearwireError

STOP_SECONDS = 15


@dataclass(frozen=True)
class Child:
    name: str
    process: subprocess.Popen[bytes]

    def start(self, *arguments: object) -> Self:
        assert self.process.stdin is not None
        self.process.stdin.write(json.dumps([self.name, *map(str, arguments)]).encode() + b"\n")
        self.process.stdin.flush()
        return self

    def ready(self) -> dict[str, Any]:
        """What the command prints once it is serving."""
        assert self.process.stdout is not None
        if not (line := self.process.stdout.readline()):
            self.process.wait()
            self.check()
        about: dict[str, Any] = json.loads(line)
        return about

    def check(self) -> None:
        if self.process.poll() is not None:
            raise WearwireError(f"the {self.name} stopped with status {self.process.returncode}")

    def stop(self) -> None:
        try:
            self.process.communicate(timeout=STOP_SECONDS)
        except subprocess.TimeoutExpired:
            self.process.kill()


@contextmanager
def standby(name: str, *modules: str, log: Any = None) -> Iterator[Child]:
    """A child that imports these modules now, and runs its command when it is started.

    It ends when its standard input does, which a killed parent cannot keep open.
    """
    command, pipe = [sys.executable, "-m", __name__, *modules], subprocess.PIPE
    with subprocess.Popen(
        command, stdin=pipe, stdout=pipe, stderr=log, start_new_session=True
    ) as process:
        running = Child(name, process)
        try:
            yield running
        finally:
            if process.poll() is None:
                running.stop()


@contextmanager
def child(name: str, *arguments: object, log: Any = None) -> Iterator[Child]:
    with standby(name, log=log) as waiting:
        yield waiting.start(*arguments)


def _follow_the_parent(orders: "SimpleQueue[list[str]]") -> None:
    # Unbuffered, since a thread that holds the buffer's lock would stop the interpreter's exit.
    with open(sys.stdin.fileno(), "rb", buffering=0, closefd=False) as parent:
        for line in parent:
            orders.put(json.loads(line))
    os.kill(os.getpid(), signal.SIGTERM)


if __name__ == "__main__":
    orders: SimpleQueue[list[str]] = SimpleQueue()
    threading.Thread(target=_follow_the_parent, args=(orders,), daemon=True).start()
    for module in sys.argv[1:]:
        importlib.import_module(module)
    sys.argv[1:] = [*orders.get(), "--json"]
    main()
