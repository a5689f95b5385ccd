"""wearwire's own servers, such as the worker and the dashboard, as child processes."""

import importlib
import json
import runpy
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from subprocess import PIPE, Popen
from typing import Any, Self

from wearwire.processes.garbage import collect_seldom
from wearwire.processes.lifetime import child_process
from wearwire.wire.errors import WearwireError

STOP_SECONDS = 15


@dataclass(frozen=True)
class Child:
    """The process that runs `wearwire NAME --json`."""

    name: str
    process: Popen[bytes]

    def start(self, *arguments: object) -> Self:
        """Run the command. A pipe carries its arguments, so `ps` shows no password."""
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
        """Raise if the command has stopped."""
        if (status := self.process.poll()) == -9:
            raise WearwireError(f"the {self.name} was killed, perhaps for lack of memory")
        if status is not None:
            raise WearwireError(f"the {self.name} stopped with status {status}")


@contextmanager
def standby(name: str, *modules: str, log: Any = None) -> Iterator[Child]:
    """A child that imports `modules` now, and runs the command `name` when it is started."""
    command = [sys.executable, "-m", __name__, *modules]
    with child_process(command, grace=STOP_SECONDS, stdin=PIPE, stdout=PIPE, stderr=log) as process:
        yield Child(name, process)


@contextmanager
def child(name: str, *arguments: object, log: Any = None) -> Iterator[Child]:
    """A child that runs the command `name` at once."""
    with standby(name, log=log) as waiting:
        yield waiting.start(*arguments)


if __name__ == "__main__":
    collect_seldom()
    for module in sys.argv[1:]:
        importlib.import_module(module)
    if arguments := sys.stdin.readline():
        sys.argv[1:] = [*json.loads(arguments), "--json"]
        runpy.run_module("wearwire.cli", run_name="__main__")
