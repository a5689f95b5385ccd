"""Run the comparisons: `python -m benchmarks DATA_DIR [NAME ...]`.

Each `vs_NAME.py` has a `run(data_dir)` that yields `Comparison`s. Both sides get one thread.
"""

import argparse
import importlib
import os
from pathlib import Path

from benchmarks.harness import HEADER

NAMES = sorted(path.stem.removeprefix("vs_") for path in Path(__file__).parent.glob("vs_*.py"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_dir", type=Path, help="the folder of public data sets")
    parser.add_argument("names", nargs="*", help=f"default: all of {', '.join(NAMES)}")
    arguments = parser.parse_args()
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")
    print(HEADER, flush=True)
    for name in arguments.names or NAMES:
        module = importlib.import_module(f"benchmarks.vs_{name}")
        try:
            for comparison in module.run(arguments.data_dir):
                print(comparison.row(), flush=True)
        except FileNotFoundError as error:
            print(f"| {name} | skipped: {error} |", flush=True)


if __name__ == "__main__":
    main()
