"""The served risk against a frozen batch model: `python -m benchmarks.served DIR [NAME ...]`."""

import argparse
import tarfile
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

import wearwire.api as ww
from benchmarks.harness import data_file
from benchmarks.small_tables import ADMISSIONS, TABLES
from wearwire.features.inputs import Floats, Indices
from wearwire.inference.auc import auc
from wearwire.models.dataset import Dataset
from wearwire.models.online import Played, play
from wearwire.models.splits import holdout
from wearwire.models.training import train

PLAYED_SHARE, MOST_TRAINED, MOST_PLAYED, SEPSIS_PATIENTS = 0.65, 20_000, 30_000, 1_200
GAIT = {"label": "annotation", "positive": "2", "where": "annotation != 0", "time": "time_ms"}
POSTURE = {"label": "activity", "positive": "4", "subject": "trial", "time": "time_s"}
STREAMS: dict[str, tuple[str, dict[str, Any]]] = {
    "Pima": ("diabetes.csv", {}),
    "Debrecen": ("messidor_features.arff", {}),
    "CKD": ("chronic_kidney_disease_full.arff", {}),
    "Einstein": ("einstein_covid19.xlsx", {"label": "SARS-Cov-2 exam result", "drop": ADMISSIONS}),
    "cardio": ("cardio_train.csv", {}),
    "Mexico": ("mexico_covid.csv.gz", TABLES["mexico_covid.csv.gz"]),
    "Israel": ("israel_symptoms.csv.gz", TABLES["israel_symptoms.csv.gz"]),
    "EEG": ("eeg_eye_state.arff", {}),
    "Daphnet": ("daphnet.csv.gz", GAIT | {"subject": "subject", "run": "run", "window": "4s"}),
    "posture": ("older_people_rfid.csv.gz", POSTURE | {"history": False}),
    "sepsis": (
        "recordings/sepsis_hospital_a.tar.xz",
        {"label": "SepsisLabel", "time": "ICULOS", "time_unit": "h"},
    ),
    "E4": ("recordings/e4", {"positive": "stress", "window": "30s", "stride": "10s"}),
    "CPSC": ("recordings/cpsc2021", {"label": "rhythm", "positive": "AFIB", "window": "8s"}),
    "vfdb": ("recordings/vfdb", {"positive": ["VT", "VF", "VFL", "VFIB"], "window": "4s"}),
    "mitdb": ("recordings/mitdb", {"positive": "V", "channels": ["MLII"]}),
}
HEADER = (
    "| stream | examples | batch | online | served | late: online | late: served "
    "| reversed: batch | reversed: served | oracle | control |\n" + "| --- " * 11 + "|"
)


def examples_of(data_dir: Path, name: str) -> Dataset:
    file, options = STREAMS[name]
    source = data_file(data_dir, file)
    if name == "E4":
        options = options | {"labels": data_file(data_dir, "recordings/e4_labels.csv")}
    if name != "sepsis":
        return ww.load(source, **options).examples()
    with tempfile.TemporaryDirectory() as folder, tarfile.open(source) as archive:
        files = sorted((m for m in archive if m.isfile()), key=lambda member: member.name)
        wanted = sorted(files[:SEPSIS_PATIENTS], key=lambda member: member.offset)
        archive.extractall(folder, wanted, filter="data")
        return ww.load(folder, **options).examples()


def side_by_side(subjects: Indices) -> Indices:
    """An order in which all subjects start together and end together."""
    _, firsts, whose, counts = np.unique(
        subjects, return_index=True, return_inverse=True, return_counts=True
    )
    return np.argsort((np.arange(len(subjects)) - firsts[whose]) / counts[whose], kind="stable")


def measure(data: Dataset, seed: int) -> Iterator[str]:
    split, rng = holdout(data, PLAYED_SHARE, seed=seed), np.random.default_rng(seed)
    trained, rest = split.folds[0]
    model = train(data.take(np.sort(rng.permutation(trained)[:MOST_TRAINED])), "logistic", 2)
    if data.subjects is not None:
        rest = rest[side_by_side(data.subjects[rest])]
    elif split.kind in ("stratified", "copies"):
        rest = rng.permutation(rest)
    rest = rest[:MOST_PLAYED]
    X, y, rows = data.X[rest], data.y[rest].astype(np.intp), np.arange(len(rest))
    batch, subjects = model.predict_proba(X), None if data.subjects is None else data.subjects[rest]
    fixed: dict[str, Any] = {"batch_proba": batch, "subjects": subjects}

    def played(labels: Indices, delay: int = 0) -> Played:
        return play(data.inputs, X, labels, data.classes, data.positive, delay=delay, **fixed)

    def area(labels: Indices, proba: Floats, start: int = 0) -> str:
        scored = (rows >= start) & ~np.isnan(proba[:, 0])
        return f"{auc(labels[scored] == data.positive, proba[scored, data.positive]):.3f}"

    yield f"{len(y):,}"
    for proba in (batch, *played(y)[:2], *played(y, len(y) // 10)[:2]):
        yield area(y, proba)
    half = len(y) // 2
    swapped = np.where(rows < half, y, 1 - y)
    start = len(y) * 3 // 4 if np.ptp(y[len(y) * 3 // 4 :]) else half
    for proba in (batch, played(swapped).served):
        yield area(swapped, proba, start)
    # The oracle starts at the reversal. With shuffled inputs it can only follow the base rate.
    for shown in (X[half:], rng.permutation(X[half:])):
        proba = np.full_like(batch, np.nan)
        proba[half:] = play(data.inputs, shown, swapped[half:], data.classes, data.positive).online
        yield area(swapped, proba, start)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_dir", type=Path, help="the folder of public data sets")
    parser.add_argument("names", nargs="*", help=f"default: all of {', '.join(STREAMS)}")
    parser.add_argument("--seed", type=int, default=0, help="chooses what is held out")
    arguments = parser.parse_args()
    print(HEADER)
    for name in arguments.names or STREAMS:
        cells = measure(examples_of(arguments.data_dir, name), arguments.seed)
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
