"""Commands and estimators on small, long and wide tables: `python -m benchmarks.sizes [WORD ...]`.

Each cell is one process on one thread: its CPU seconds, start included, and its peak memory.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

SHAPES = ((1_000, 10), (1_000_000, 10), (1_000, 1_000))
COMMANDS = (
    "inspect DATA",
    "compress DATA --batch-rows 64",
    "train DATA --method logistic --out MODEL",
    "predict MODEL DATA --out risks.csv",
    "demo DATA --once --method logistic --dir run",
    "status --db run/wearwire.db",
    "export readings --db run/wearwire.db --out readings.csv",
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


def main() -> None:
    work = {
        f"`{line}`": ["-m", "wearwire.cli", *line.replace("DATA", "table.csv").split()]
        for line in COMMANDS
    }
    work |= {f"`{name}`": ["-c", FIT, name] for name in ESTIMATORS}
    with tempfile.TemporaryDirectory() as root:
        folders = [Path(root, f"{rows}-{columns}") for rows, columns in SHAPES]
        for folder, shape in zip(folders, SHAPES, strict=True):
            folder.mkdir()
            subprocess.run([sys.executable, "-c", MAKE, *map(str, shape)], cwd=folder, check=True)
        print("| |", " | ".join(f"{rows:,} by {columns:,}" for rows, columns in SHAPES), "|")
        print("| --- " * (1 + len(SHAPES)) + "|")
        for title, arguments in work.items():
            if not sys.argv[1:] or any(word in title for word in sys.argv[1:]):
                cells = " | ".join(cost(arguments, folder) for folder in folders)
                print(f"| {title} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
