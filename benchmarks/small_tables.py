"""The default method against logistic regression: `python -m benchmarks.small_tables DIR`.

Each sample is 300 random rows of a public table. Both methods are trained on it with their
defaults, and scored by AUC on up to 5,000 of the table's other rows.
"""

import argparse
from collections.abc import Iterator
from itertools import cycle
from pathlib import Path

import numpy as np

import wearwire.api as ww
from benchmarks.harness import data_file
from wearwire.inference.auc import auc
from wearwire.models.dataset import Dataset
from wearwire.models.methods import DEFAULT_METHOD
from wearwire.models.training import train

ROWS, TEST_ROWS = 300, 5_000
ADMISSIONS = [
    f"Patient addmited to {place} (1=yes, 0=no)"
    for place in ("regular ward", "semi-intensive unit", "intensive care unit")
]
TABLES = {
    "diabetes.csv": {},
    "messidor_features.arff": {},
    "chronic_kidney_disease_full.arff": {},
    "mexico_covid.csv.gz": {"where": "RESULTADO < 3", "positive": "1"},
    "einstein_covid19.xlsx": {
        "label": "SARS-Cov-2 exam result",
        "where": "Hematocrit IS NOT NULL",
        "drop": ADMISSIONS,
    },
    "israel_symptoms.csv.gz": {
        "label": "corona_result",
        "where": "corona_result <> 'other'",
        "drop": "test_date",
    },
    "cardio_train.csv": {},
}


def samples(data_dir: Path, seeds: range) -> Iterator[tuple[str, Dataset, Dataset]]:
    """A table's name, its training rows and its test rows. The tables take turns."""
    tables = {
        name: Dataset.of(ww.load(data_file(data_dir, name), **options).labelled())
        for name, options in TABLES.items()
    }
    for seed, (name, data) in zip(seeds, cycle(tables.items())):
        order = np.random.default_rng(seed).permutation(len(data))
        yield name, data.take(order[:ROWS]), data.take(order[ROWS : ROWS + TEST_ROWS])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_dir", type=Path, help="the folder of public data sets")
    print(f"| table | `{DEFAULT_METHOD}` | `logistic` | difference |\n" + "| --- " * 4 + "|")
    differences = []
    for name, training, test in samples(parser.parse_args().data_dir, range(20)):
        network, linear = (
            auc(test.y == 1, train(training, method).predict_proba(test.X)[:, 1])
            for method in (DEFAULT_METHOD, "logistic")
        )
        differences.append(network - linear)
        print(f"| {name} | {network:.4f} | {linear:.4f} | {differences[-1]:+.4f} |", flush=True)
    print(f"| mean; lowest | | | {np.mean(differences):+.4f}; {min(differences):+.4f} |")


if __name__ == "__main__":
    main()
