"""The entry point, which can speak even when the command line's libraries are absent."""

import importlib.util
import os
import sys


def main() -> None:
    if importlib.util.find_spec("click") is None:
        print('wearwire: the commands need the edge extra: pip install ".[edge]"', file=sys.stderr)
        sys.exit(2)
    # Idle OpenMP threads otherwise spin, and starve the other processes of a small machine.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")

    from wearwire.cli.main import wearwire

    wearwire(prog_name="wearwire")


if __name__ == "__main__":
    main()
