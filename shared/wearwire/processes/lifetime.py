"""The one way to start a child process, which ends with its parent even after kill -9.

Beside each child runs a watchdog: a tiny Python process that waits on a pipe from the parent.
However the parent ends, the system closes that pipe, and the watchdog terminates the child. The
child takes no part, so it can be any program. A thread in the child would not do: on Windows, a
thread that blocks on standard input hangs the import of numpy (numpy issue 24290).
"""

import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from subprocess import DEVNULL, PIPE, Popen
from typing import Any

_WATCHDOG = """import os, sys
pid = int(sys.stdin.read())
import shutil, signal
try:
    os.kill(pid, signal.SIGTERM)
finally:
    for folder in sys.argv[1:]:
        shutil.rmtree(folder, ignore_errors=True)"""

# Ctrl-C then reaches only the parent, which stops its children in the order that it needs.
_DETACHED: dict[str, Any] = {
    "start_new_session": True,
    "creationflags": getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
}


@contextmanager
def child_process(
    command: Sequence[str], *, grace: float = 0, temporary: Path | None = None, **options: Any
) -> Iterator[Popen[bytes]]:
    """Run `command` until the block ends or this process does. `options` go to `Popen`.

    At the end of the block the child has `grace` seconds to obey SIGTERM before it is killed.
    `temporary` is a folder to delete if this process is killed before it can do so itself.
    """
    watch = [sys.executable, "-I", "-S", "-c", _WATCHDOG, *([str(temporary)] if temporary else [])]
    with ExitStack() as stack:
        watchdog = stack.enter_context(
            Popen(watch, stdin=PIPE, stdout=DEVNULL, stderr=DEVNULL, bufsize=0, **_DETACHED)
        )
        stack.callback(watchdog.kill)
        process = stack.enter_context(Popen(command, **_DETACHED, **options))
        stack.callback(process.kill)
        assert watchdog.stdin is not None
        watchdog.stdin.write(str(process.pid).encode())
        try:
            yield process
        finally:
            if grace and process.poll() is None:
                process.terminate()
                with suppress(subprocess.TimeoutExpired):
                    process.communicate(timeout=grace)
