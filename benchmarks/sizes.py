"""Commands and estimators on small, long and wide tables, and on short and long recordings.

Run `python -m benchmarks.sizes DATA_DIR [WORD ...]`; words choose the lines that hold them. Each
cell is one process on one thread: its CPU seconds, with its start and its children's, and its peak
memory.
"""

import os
import subprocess
import sys
import tempfile
from itertools import chain
from pathlib import Path

SHAPES = ((1_000, 10), (1_000_000, 10), (1_000, 1_000))
COMMANDS = (
    "inspect DATA",
    "compress DATA --batch-rows 64",
    "train DATA --method logistic --out MODEL",
    "predict MODEL DATA --out risks.csv",
    "evaluate DATA --method logistic",
    "tradeoff DATA --model MODEL",
    "demo DATA --once --method logistic --dir run",
    "status --db run/wearwire.db",
    "export readings --db run/wearwire.db --out readings.csv",
)
# Each recording's title, its pattern under DATA_DIR/recordings, and the options that read it.
BEATS = "--positive V --channel MLII"
RECORDINGS = (
    ("4 records of mitdb", "mitdb/20[1358].hea", BEATS),
    ("22 records of mitdb", "mitdb", BEATS),
    ("12 E4 sessions", "e4", "--labels {folder}/e4_labels.csv --window 30s"),
)
ESTIMATORS = (
    "CNNGRUClassifier",
    "OSELMClassifier",
    "DeepOSELMClassifier",
    "KernelELM",
    "MRMRSVC",
    "SmoothSVM",
    "ENSVM",
)
MAKE = """
import sys, numpy as np
from wearwire.tables import write_table
from wearwire.wire.batch import Batch
from wearwire.wire.schema import Column, Schema
rng = np.random.default_rng(0)
X = rng.normal(size=(int(sys.argv[1]), int(sys.argv[2]))).round(2)
y = (X[:, 0] + X[:, 1] * X[:, 2] + rng.normal(size=len(X)) > 1).astype(float)
np.savez("arrays", X=X, y=y)
names = [*(f"x{i}" for i in range(X.shape[1])), "label"]
write_table("table.csv", [Batch(Schema(tuple(map(Column, names))), (*X.T, y))])
"""
FIT = """
import sys, numpy as np, wearwire.estimators as estimators
X, y = np.load("arrays.npz").values()
getattr(estimators, sys.argv[1])().fit(X, y).predict_proba(X[:100_000])
"""


def cost(arguments: list[str], folder: Path) -> str:
    threads = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
    with tempfile.TemporaryFile() as log:
        process = subprocess.Popen(
            [sys.executable, *arguments],
            cwd=folder,
            env=os.environ | threads,
            stdout=log,
            stderr=log,
        )
        _, status, usage = os.wait4(process.pid, 0)
        log.seek(0)
        if status:
            return f"refused: {log.read().decode().splitlines()[-1]}"
    return f"{usage.ru_utime + usage.ru_stime:.1f} s, {usage.ru_maxrss / 1000:,.0f} MB"


def command(line: str, data: list[str]) -> list[str]:
    words = (data if word == "DATA" else [word] for word in line.split())
    return ["-m", "wearwire.cli", *chain.from_iterable(words)]


def print_table(columns: dict[str, Path], rows: dict[str, list[list[str]]]) -> None:
    """`columns` gives each title's working folder, and `rows` the arguments of each cell."""
    print("\n| |", " | ".join(columns), "|")
    print("| --- " * (1 + len(columns)) + "|")
    for title, cells in rows.items():
        if not sys.argv[2:] or any(word in title for word in sys.argv[2:]):
            costs = map(cost, cells, columns.values())
            print(f"| `{title}` | {' | '.join(costs)} |", flush=True)


def main() -> None:
    recordings = Path(sys.argv[1], "recordings").absolute()
    with tempfile.TemporaryDirectory() as root:
        tables = {
            f"{rows:,} by {columns:,}": Path(tempfile.mkdtemp(dir=root)) for rows, columns in SHAPES
        }
        for folder, shape in zip(tables.values(), SHAPES, strict=True):
            subprocess.run([sys.executable, "-c", MAKE, *map(str, shape)], cwd=folder, check=True)
        work = {line: command(line, ["table.csv"]) for line in COMMANDS}
        work |= {name: ["-c", FIT, name] for name in ESTIMATORS}
        print_table(tables, {title: [cell] * len(SHAPES) for title, cell in work.items()})

        sources = [
            [str(recordings / name), *(word.format(folder=recordings) for word in options.split())]
            for _, name, options in RECORDINGS
        ]
        folders = {title: Path(tempfile.mkdtemp(dir=root)) for title, _, _ in RECORDINGS}
        print_table(folders, {line: [command(line, data) for data in sources] for line in COMMANDS})


if __name__ == "__main__":
    main()
