"""The commands of this checkout, or those of release 0.1.0, which git unpacks from its history."""

import io
import os
import subprocess
import sys
import tarfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from wearwire.processes.lifetime import child_process

RELEASE = "82c93fc"
TIERS = ("shared", "broker", "edge", "cloud", "cli")
ROOT = Path(__file__).parent.parent


def unpack(folder: Path) -> Path:
    archive = subprocess.run(["git", "archive", RELEASE, *TIERS], cwd=ROOT, capture_output=True)
    if archive.returncode:
        raise FileNotFoundError(f"release 0.1.0, commit {RELEASE}, is not in this checkout")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder)
    return folder


def ward_model(source: Path, folder: Path) -> Path:
    command = _command(source, ("train", "ward", "--method", "logistic", "--out", folder / "model"))
    subprocess.run(**command, check=True, capture_output=True)
    return folder / "model"


@contextmanager
def worker(source: Path, *options: object) -> Iterator[int]:
    """Its process id, once it is serving."""
    command = _command(source, ("worker", "--no-train", *options))
    with child_process(command["args"], env=command["env"], stdout=subprocess.PIPE) as process:
        assert process.stdout.readline(), "the worker has stopped"
        yield process.pid


def _command(source: Path, arguments: tuple[object, ...]) -> dict:
    path = os.pathsep.join(str(source / tier) for tier in TIERS)
    words = [sys.executable, "-m", "wearwire.cli", *map(str, arguments), "--json"]
    return {"args": words, "env": os.environ | {"PYTHONPATH": path}}
