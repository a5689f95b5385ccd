"""Other wearwire commands as child processes that never outlive their parent."""

import json
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from wearwire.cli.__main__ import main
from wearwire.wire.errors import WearwireError

STOP_SECONDS = 15


@dataclass(frozen=True)
class Child:
    name: str
    process: subprocess.Popen[bytes]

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
def child(name: str, *arguments: object, log: Any = None) -> Iterator[Child]:
    """The child ends when its standard input does, which a killed parent cannot keep open."""
    command = [sys.executable, "-m", __name__, name, *map(str, arguments), "--json"]
    pipe = subprocess.PIPE
    with subprocess.Popen(
        command, stdin=pipe, stdout=pipe, stderr=log, start_new_session=True
    ) as process:
        running = Child(name, process)
        try:
            yield running
        finally:
            if process.poll() is None:
                running.stop()


def _end_with_the_parent() -> None:
    os.read(sys.stdin.fileno(), 1)
    os.kill(os.getpid(), signal.SIGTERM)


if __name__ == "__main__":
    threading.Thread(target=_end_with_the_parent, daemon=True).start()
    main()
