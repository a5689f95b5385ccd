"""How soon a command answers, against starting Python and importing numpy.

The peer here is a floor and no rival, so the goals are fractions: within 2x is a ratio of 0.5.
"""

import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.harness import Comparison, take_turns

ROUNDS = 15
WITHIN = {"--help": 2, "inspect breast-cancer": 5}


def run(data_dir: Path) -> Iterator[Comparison]:
    floor = partial(_python, "-c", "import numpy")
    for arguments, times in WITHIN.items():
        ours = partial(_python, "-m", "wearwire.cli", *arguments.split())
        # The first start compiles bytecode and fills the disk cache.
        take_turns(ours, floor, rounds=1)
        sides = take_turns(ours, floor, ROUNDS)
        work = f"`wearwire {arguments}`"
        yield Comparison(work, "Python importing numpy", 1 / times, *sides, f"within {times}x")


def _python(*arguments: str) -> None:
    subprocess.run([sys.executable, *arguments], check=True, stdout=subprocess.DEVNULL)
