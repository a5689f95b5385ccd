"""Reading recordings beside each format's own library, and a replay's memory beside itself.

The libraries give each channel as an array. wearwire also makes the time, the subject and the
labels of every row, and hands them over in batches.
"""

import subprocess
import sys
import tarfile
import tempfile
import time
import zipfile
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from xml.etree import ElementTree

import edfio
import numpy as np
import pandas as pd
import psutil
import wfdb

from benchmarks.harness import Comparison, data_file, take_turns
from wearwire.mqtt.broker import local_broker
from wearwire.processes.commands import child
from wearwire.tables import DataOptions, open_table

READ_GOAL = 1 / 1.5
FEW_RECORDS, MANY_RECORDS = 1, 10


def run(data_dir: Path) -> Iterator[Comparison]:
    yield from reading(data_file(data_dir, "recordings"))
    with tempfile.TemporaryDirectory() as folder:
        with tarfile.open(data_file(data_dir, "recordings/sepsis_hospital_a.tar.xz")) as archive:
            archive.extractall(folder, filter="data")
        yield small_files(Path(folder))
    yield replay_memory(data_file(data_dir, "recordings/mitdb"))


def reading(recordings: Path) -> Iterator[Comparison]:
    with tempfile.TemporaryDirectory() as folder:
        cases = [
            ("mitdb, 22 records", recordings / "mitdb", _wfdb),
            ("one of them", recordings / "mitdb/208.hea", _wfdb),
            ("vfdb, 13 records", recordings / "vfdb", _wfdb),
            ("drive17a, three rates", recordings / "wfdb-formats/drive17a.hea", _wfdb),
            ("EDF+, 64 channels", recordings / "edf/test_edf_overlapping_annotations.edf", _edfio),
            ("EDF+, ten rates", recordings / "edf/test_reduced.edf", _edfio),
            ("E4, 12 sessions", recordings / "e4", _pandas),
            ("Apple Health, 100,000 made-up samples", _made_up_export(Path(folder)), _element_tree),
        ]
        peers = {_wfdb: "wfdb", _edfio: "edfio", _pandas: "pandas", _element_tree: "iterparse"}
        for work, path, peer in cases:
            sides = (lambda p=path: deque(open_table(p).batches(), 0), lambda p=path, f=peer: f(p))
            take_turns(*sides, rounds=1)
            seconds = take_turns(*sides, rounds=3, clock=time.process_time)
            yield Comparison(f"to batches: {work}", peers[peer], round(READ_GOAL, 2), *seconds)


def small_files(folder: Path, rounds: int = 1) -> Comparison:
    def loop() -> pd.DataFrame:
        files = sorted(folder.rglob("*.psv"))
        return pd.concat({file.stem: pd.read_csv(file, sep="|") for file in files})

    def ours() -> object:
        return open_table(folder, DataOptions(time="ICULOS", time_unit="h")).read()

    seconds = take_turns(ours, loop, rounds, time.process_time)
    return Comparison("load the sepsis folder", "a loop of `pandas.read_csv`", 3, *seconds)


def replay_memory(mitdb: Path) -> Comparison:
    (few, few_seconds), (many, many_seconds) = (
        _replay(mitdb, n) for n in (FEW_RECORDS, MANY_RECORDS)
    )
    return Comparison(
        f"CPU a record, in a replay of {MANY_RECORDS} of mitdb",
        f"a replay of {FEW_RECORDS}",
        1,
        [many_seconds / MANY_RECORDS],
        [few_seconds / FEW_RECORDS],
        f"peak memory {many:.0f} MB against {few:.0f} MB, {many / few - 1:+.0%}; the goal is 20%",
    )


def _replay(mitdb: Path, records: int) -> tuple[float, float]:
    """The fleet's peak megabytes and its CPU seconds, at ten seconds a frame."""
    with tempfile.TemporaryDirectory() as name, local_broker() as broker:
        folder = Path(name, "records")
        folder.mkdir()
        for header in sorted(mitdb.glob("*.hea"))[:records]:
            for file in mitdb.glob(f"{header.stem}.*"):
                (folder / file.name).symlink_to(file.resolve())
        db = f"sqlite:///{name}/store.db"
        command = [sys.executable, "-m", "wearwire.cli", "replay", folder, "--broker", broker.url]
        command += ["--channel", "MLII", "--no-label", "--batch-rows", "3600"]
        with child("worker", "--broker", broker.url, "--db", db, "--no-train") as worker:
            worker.ready()
            with psutil.Popen(
                command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
            ) as fleet:
                peak = seconds = 0.0
                while fleet.poll() is None:
                    with suppress(psutil.Error):
                        peak = max(peak, fleet.memory_info().rss / 1e6)
                        seconds = sum(fleet.cpu_times()[:2])
                    time.sleep(0.05)
            assert fleet.returncode == 0
    return peak, seconds


def _wfdb(path: Path) -> None:
    for header in sorted(path.glob("*.hea")) if path.is_dir() else [path]:
        wfdb.rdrecord(str(header.with_suffix("")), smooth_frames=False)
        if header.with_suffix(".atr").exists():
            wfdb.rdann(str(header.with_suffix("")), "atr")


def _edfio(path: Path) -> object:
    edf = edfio.read_edf(path)
    return [signal.data for signal in edf.signals], edf.annotations


def _pandas(folder: Path) -> None:
    for path in folder.glob("*.zip"):
        with zipfile.ZipFile(path) as archive:
            for sensor in ("ACC", "BVP", "EDA", "HR", "IBI", "TEMP"):
                pd.read_csv(archive.open(f"{sensor}.csv"), header=None, skiprows=1)


def _element_tree(path: Path) -> pd.DataFrame:
    rows = []
    for _, element in ElementTree.iterparse(path):
        if element.tag == "Record":
            rows.append([element.get(key) for key in ("type", "startDate", "value")])
            element.clear()
    frame = pd.DataFrame(rows, columns=["type", "time", "value"]).astype({"value": float})
    return frame.assign(time=pd.to_datetime(frame["time"], format="ISO8601", utc=True))


def _made_up_export(folder: Path) -> Path:
    times = np.datetime64("2024-01-01T00:00:00") + 300 * np.arange(100_000)
    dates = (f"{moment} +0100".replace("T", " ") for moment in times)
    records = (
        f'<Record type="HKQuantityTypeIdentifierHeartRate" sourceName="Watch" unit="count/min" '
        f'creationDate="{date}" startDate="{date}" endDate="{date}" value="{60 + n % 40}"/>\n'
        for n, date in enumerate(dates)
    )
    (path := folder / "export.xml").write_text(f"<HealthData>\n{''.join(records)}</HealthData>\n")
    return path
