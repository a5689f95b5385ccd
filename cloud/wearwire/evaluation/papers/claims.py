"""What each paper reports, in percent, and how its experiments map onto wearwire's methods."""

from dataclasses import dataclass, field

from wearwire.evaluation.cross_validation import MethodSpec
from wearwire.evaluation.papers import sources
from wearwire.evaluation.papers.protocols import Protocol
from wearwire.evaluation.papers.sources import PaperData

Claims = tuple[float | None, ...]


@dataclass(frozen=True)
class TableRow:
    """One model in a paper's table. Claims follow the order of the paper's `measures`."""

    title: str
    spec: MethodSpec
    claimed: Claims = ()
    claimed_on_training: Claims = ()
    smote: bool = False


@dataclass(frozen=True)
class Paper:
    """`sizes` holds the claimed kB before and after LZMA, and `balanced` the rows a class."""

    title: str
    citation: str
    protocol: Protocol
    measures: tuple[str, ...]
    experiments: list[tuple[PaperData, list[TableRow]]]
    sizes: dict[str, tuple[int, int]] = field(default_factory=dict)
    balanced: dict[str, int] = field(default_factory=dict)


LOGISTIC = TableRow("logistic regression", MethodSpec("logistic"))


def _cnn_gru(*claims: Claims) -> list[TableRow]:
    """The four-way ablation. The paper calls SMOTE class imbalance handling, CIH."""
    titles = ("CNN-GRU", "CNN-GRU-CIH", "BFO-CNN-GRU", "BFO-CNN-GRU-CIH")
    switches = [(optimizer, smote) for optimizer in ("none", "bfo") for smote in (False, True)]
    return [
        TableRow(
            title,
            MethodSpec(
                "bfo-cnn-gru", None, {"optimizer": tuner, "smote": smote, "network_share": 1}
            ),
            own,
            (),
            smote,
        )
        for title, (tuner, smote), own in zip(titles, switches, claims, strict=True)
    ] + [LOGISTIC]


BFO_CNN_GRU = Paper(
    "Class Imbalance Handling with Deep Learning Enabled IoT Healthcare Diagnosis Model",
    "doi:10.32604/iasc.2022.025756",
    Protocol(
        "LEAKS: SMOTE on the whole table, ten shuffled folds, and settings chosen on the test "
        "folds. Sensitivity, specificity and F-score take the healthy class as positive.",
        tunes_on_test=True,
        negative_first=True,
    ),
    ("accuracy", "sensitivity", "specificity", "f_score", "kappa"),
    [
        (
            sources.PIMA,
            _cnn_gru(
                (93.88, 97.40, 87.31, 95.39, 86.28),
                (94.30, 92.00, 96.60, 94.17, 88.60),
                (94.79, 98.20, 88.43, 96.09, 88.31),
                (98.30, 98.00, 98.60, 98.29, 96.60),
            ),
        ),
        (
            sources.DEBRECEN,
            _cnn_gru(
                (87.58, 90.56, 84.94, 87.25, 75.17),
                (89.36, 92.47, 86.25, 89.68, 78.72),
                (89.05, 95.56, 83.31, 89.12, 78.21),
                (95.42, 97.55, 93.29, 95.51, 90.83),
            ),
        ),
        (
            sources.EEG,
            _cnn_gru(
                (96.56, 96.89, 96.02, 97.23, 92.70),
                (98.58, 98.03, 99.12, 98.57, 97.15),
                (99.20, 99.34, 98.95, 99.35, 98.29),
                (99.82, 99.80, 99.84, 99.82, 99.63),
            ),
        ),
    ],
    sizes={"Pima": (34, 8), "Debrecen": (124, 41), "EEG": (869, 173)},
    balanced={"Pima": 500, "Debrecen": 611, "EEG": 4883},
)

SOS_KELM = Paper(
    "Optimal Kernel Extreme Learning Machine for COVID-19 Classification on Epidemiology Dataset",
    "doi:10.32604/cmc.2022.029385",
    Protocol("One shuffled 70:30 split, with the training part scored too.", test_share=0.3),
    ("accuracy", "precision", "sensitivity", "specificity", "f_score"),
    [
        (
            sources.MEXICO,
            [
                TableRow("neural network", MethodSpec("mlp"), (89.73, None, 92.93, 83.58)),
                TableRow("SVM", MethodSpec("svm"), (92.80, None, 93.20, 76.76)),
                TableRow("decision tree", MethodSpec("decision-tree"), (93.01, None, 89.23, 92.42)),
                TableRow("naive Bayes", MethodSpec("naive-bayes"), (93.22, None, 84.28, 93.16)),
                TableRow(
                    "SOS-KELM",
                    MethodSpec("sos-kelm"),
                    (93.60, 93.95, 93.33, 93.88, 93.64),
                    (92.10, 92.64, 91.39, 92.80, 92.01),
                ),
                TableRow(LOGISTIC.title, LOGISTIC.spec, (93.16, None, 86.31, 87.16)),
            ],
        )
    ],
)

MRMR_MCS_SVM = Paper(
    "Classification of COVID-19 by using supervised optimized machine learning technique",
    "Sharma et al.",
    Protocol(
        "LEAKS: one shuffled 70:30 split. The paper names no validation rows, so settings are "
        "chosen on the test part, the reading that favours it most.",
        test_share=0.3,
        tunes_on_test=True,
    ),
    ("accuracy", "precision", "sensitivity", "specificity", "f_score"),
    [
        (
            sources.EINSTEIN,
            [
                TableRow(
                    "SVM",
                    MethodSpec("mrmr-mcs-svm", None, {"optimizer": "none", "mrmr": False}),
                    (80.42, 80.42, 85.52, 90.31, 94.45),
                ),
                TableRow(
                    "mRMR-SVM",
                    MethodSpec("mrmr-mcs-svm", None, {"optimizer": "none"}),
                    (85.67, 85.67, 87.59, 94.21, 95.11),
                ),
                TableRow(
                    "mRMR-MCS-SVM", MethodSpec("mrmr-mcs-svm"), (96.73, 96.73, 97.15, 96.15, 98.50)
                ),
                LOGISTIC,
            ],
        )
    ],
)

DEEP_OS_ELM = Paper(
    "Detection of COVID-19 Enhanced by a Deep Extreme Learning Machine",
    "doi:10.32604/iasc.2021.014235",
    Protocol(
        "One shuffled 80:20 split, with the training part scored too. The text repeats the "
        "training figures for the test part, so those claims are from its confusion matrix.",
        test_share=0.2,
    ),
    (
        *("accuracy", "miss_rate", "sensitivity", "specificity"),
        *("false_omission", "false_alarm", "false_discovery"),
    ),
    [
        (
            sources.ISRAEL,
            [
                TableRow(
                    "deep OS-ELM",
                    MethodSpec("deep-os-elm"),
                    (98.18, 1.82, 97.67, 98.51, 1.49, 1.49, 2.33),
                    (98.86, 1.14, 98.84, 98.87, 0.76, 1.13, 1.73),
                ),
                LOGISTIC,
            ],
        )
    ],
)


def _ensvm(forest: Claims = (), linear: Claims = (), ensemble: Claims = ()) -> list[TableRow]:
    return [
        TableRow("random forest", MethodSpec("random-forest"), forest),
        TableRow("linear SVM", MethodSpec("linear-svm"), linear),
        TableRow("ENSVM", MethodSpec("ensvm"), ensemble),
        LOGISTIC,
    ]


ENSVM = Paper(
    "Ensemble Nonlinear Support Vector Machine Approach for Predicting Chronic Kidney Diseases",
    "doi:10.32604/csse.2022.021784",
    Protocol("One shuffled split, whose shares the paper does not give: 70:30.", test_share=0.3),
    ("accuracy", "precision", "sensitivity", "specificity", "f_score"),
    [
        (
            sources.CARDIO,
            _ensvm(
                (84.62, 80.35, 81.38, 80.89, 83.25),
                (87.19, 83.65, 84.21, 83.56, 86.54),
                (93.59, 91.35, 92.15, 89.67, 90.23),
            ),
        ),
        (sources.CKD, _ensvm()),
    ],
)

PAPERS = {
    "bfo-cnn-gru": BFO_CNN_GRU,
    "sos-kelm": SOS_KELM,
    "mrmr-mcs-svm": MRMR_MCS_SVM,
    "deep-os-elm": DEEP_OS_ELM,
    "ensvm": ENSVM,
}
