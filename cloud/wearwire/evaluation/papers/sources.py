"""The public files that the papers' tables are measured on. None is shipped or downloaded."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from wearwire.models.dataset import Dataset
from wearwire.tables import DataOptions, Table, open_table


@dataclass(frozen=True)
class PaperData:
    """`counts` is how many negative and positive rows to draw, where not all are used."""

    name: str
    file: str
    publisher: str
    options: DataOptions
    counts: tuple[int, int] | None = None
    remark: str = ""

    def open(self, folder: Path) -> Table:
        return open_table(folder / self.file, self.options, need_label=True)

    def sample(self, data: Dataset, seed: int) -> Dataset:
        if self.counts is None:
            return data
        rng = np.random.default_rng(seed)
        drawn = [
            rng.permutation(np.flatnonzero(data.y == c))[:n] for c, n in enumerate(self.counts)
        ]
        return data.take(np.sort(np.concatenate(drawn)))


PIMA = PaperData(
    "Pima",
    "diabetes.arff",
    "NIDDK (Smith et al. 1988), as in Weka's data folder; its publishers have withdrawn it, "
    "so use a copy that you already have",
    DataOptions(label="class", positive="tested_positive"),
)
DEBRECEN = PaperData(
    "Debrecen",
    "messidor_features.arff",
    "Antal and Hajdu 2014, https://archive.ics.uci.edu/dataset/329",
    DataOptions(label="Class", positive="1"),
)
EEG = PaperData(
    "EEG",
    "eeg_eye_state.arff",
    "Roesler 2013, https://archive.ics.uci.edu/dataset/264",
    DataOptions(label="eyeDetection", positive="1"),
    (1866, 1134),
    "The paper's counts imply 7,849 of the 14,980 rows, without saying which. To bound the time, "
    "3,000 are drawn at random in its class mix, and keep their order.",
)
MEXICO = PaperData(
    "Mexico",
    "mexico_covid.csv.gz",
    "Secretaria de Salud, the open COVID-19 file of 2020-05-19; the paper cites "
    "https://www.kaggle.com/marianarfranklin/mexico-covid19-clinical-data",
    DataOptions(label="RESULTADO", positive="1", where='"RESULTADO" <> 3'),
    (5000, 5000),
    "5,000 rows of each class are drawn at random; pending results are left out.",
)
EINSTEIN = PaperData(
    "Einstein",
    "einstein_covid19.xlsx",
    "Hospital Israelita Albert Einstein 2020, https://www.kaggle.com/einsteindata4u/covid19",
    DataOptions(
        label="SARS-Cov-2 exam result",
        positive="positive",
        where='"Hematocrit" IS NOT NULL',
        drop=tuple(
            f"Patient addmited to {ward} (1=yes, 0=no)"
            for ward in ("regular ward", "semi-intensive unit", "intensive care unit")
        ),
    ),
    remark="Stand-in: the paper does not identify its data. These are the rows with a blood "
    "count, without the admission columns.",
)
ISRAEL = PaperData(
    "Israel",
    "israel_symptoms.csv.gz",
    "Israeli Ministry of Health (Zoabi et al. 2021), https://github.com/nshomron/covidpred",
    DataOptions(label="corona_result", positive="positive", where="corona_result <> 'other'"),
    (331, 216),
    "Stand-in: the paper's 547 records of symptoms are private. As many are drawn at random, "
    "in the paper's class mix.",
)
CARDIO = PaperData(
    "cardio",
    "cardio_train.csv",
    "https://www.kaggle.com/sulianova/cardiovascular-disease-dataset (origin undocumented)",
    DataOptions(label="cardio", positive="1", drop=("id",)),
    (5000, 5000),
    "Stand-in, for size alone: the paper's census data has no stated label. 5,000 rows of each "
    "class are drawn at random.",
)
CKD = PaperData(
    "CKD",
    "chronic_kidney_disease_full.arff",
    "Rubini, Soundarapandian and Eswaran 2015, https://archive.ics.uci.edu/dataset/336",
    DataOptions(label="class", positive="ckd"),
    remark="The paper's text holds no figure for this data.",
)
