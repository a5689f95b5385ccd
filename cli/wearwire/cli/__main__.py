"""The entry point, which can speak even when the command line's libraries are absent."""

import importlib.util
import os
import signal
import sys


def main() -> None:
    if importlib.util.find_spec("click") is None:
        print('wearwire: the commands need the edge extra: pip install ".[edge]"', file=sys.stderr)
        sys.exit(2)
    # Idle OpenMP threads otherwise spin, and starve the other processes of a small machine.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    # These unwind as Ctrl-C does, so that no child or temporary copy of the data is left behind.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) is signal.SIG_DFL:
        signal.signal(signal.SIGHUP, lambda *_: signal.raise_signal(signal.SIGTERM))

    from wearwire.cli.main import wearwire

    wearwire(prog_name="wearwire")


if __name__ == "__main__":
    main()
