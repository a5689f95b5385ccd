"""The entry point, which can speak even when the command line's libraries are absent."""

import importlib.util
import os
import signal
import sys

from wearwire.processes.garbage import collect_seldom


def main() -> None:
    if importlib.util.find_spec("click") is None:
        print('wearwire: the commands need the edge extra: pip install ".[edge]"', file=sys.stderr)
        sys.exit(2)
    # Idle OpenMP threads otherwise spin, and starve the other processes of a small machine.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    collect_seldom()
    interrupted = False

    def interrupt(*_: object) -> None:
        nonlocal interrupted
        interrupted = True
        raise KeyboardInterrupt

    # These unwind as Ctrl-C does, so that no child or temporary copy of the data is left behind.
    signal.signal(signal.SIGTERM, interrupt)
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, interrupt)
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) is signal.SIG_DFL:
        signal.signal(signal.SIGHUP, lambda *_: signal.raise_signal(signal.SIGTERM))

    from wearwire.cli.main import INTERRUPTED, wearwire

    try:
        wearwire(prog_name="wearwire")
    except Exception:
        # In the middle of a query, DuckDB raises an error of its own for the KeyboardInterrupt.
        if not interrupted:
            raise
        print("\ninterrupted", file=sys.stderr)
        sys.exit(INTERRUPTED)


if __name__ == "__main__":
    main()
