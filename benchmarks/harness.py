"""Side-by-side timing: the two sides take turns, and the ratio is shown with its spread."""

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import psutil


@dataclass(frozen=True)
class Comparison:
    """Seconds for the same work, one figure a round."""

    work: str
    peer: str
    goal: float
    ours: list[float]
    theirs: list[float]
    remark: str = ""

    def row(self) -> str:
        ratios = [b / a for a, b in zip(self.ours, self.theirs, strict=True)]
        spread = f"{min(ratios):.3g} to {max(ratios):.3g}" if len(ratios) > 1 else "one round"
        cells = (
            self.work,
            self.peer,
            _duration(statistics.median(self.ours)),
            _duration(statistics.median(self.theirs)),
            f"{statistics.median(ratios):.3g}x ({spread})",
            f"{self.goal:g}x",
            self.remark,
        )
        return f"| {' | '.join(cells)} |"


HEADER = "| work | peer | wearwire | peer | ratio | goal | |\n" + "| --- " * 7 + "|"


def take_turns(
    ours: Callable[[], object],
    theirs: Callable[[], object],
    rounds: int = 5,
    clock: Callable[[], float] = time.perf_counter,
) -> tuple[list[float], list[float]]:
    """Time both sides in alternation, so that a slow spell of the machine falls on both."""
    seconds: tuple[list[float], list[float]] = ([], [])
    for _ in range(rounds):
        for work, record in zip((ours, theirs), seconds, strict=True):
            start = clock()
            work()
            record.append(clock() - start)
    return seconds


def cpu_seconds(pid: int) -> float:
    return sum(psutil.Process(pid).cpu_times()[:2])


def data_file(folder: Path, name: str) -> Path:
    """A public data set. A benchmark whose file is absent is skipped, and the run says so."""
    if not (folder / name).exists():
        raise FileNotFoundError(f"{name} is not in {folder}")
    return folder / name


def _duration(seconds: float) -> str:
    if seconds == float("inf"):
        return "never"
    for unit, size in (("s", 1.0), ("ms", 1e-3)):
        if seconds >= size:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds * 1e6:.3g} µs"
