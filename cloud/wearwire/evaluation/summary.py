"""A comparison's figures with their intervals, as JSON and as tables."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from wearwire.evaluation.bootstrap import (
    CLASS_MEASURES,
    RESAMPLES,
    Bootstrap,
    BootstrapScores,
    Estimate,
    stretches,
)
from wearwire.evaluation.episodes import AlertReport, alert_tables
from wearwire.evaluation.metrics import TITLES, Index, mean_defined
from wearwire.evaluation.ranking import conclusion, pairs_table
from wearwire.evaluation.result_tables import Cell, ResultTable
from wearwire.evaluation.results import Comparison

HEADLINE = ("accuracy", "sensitivity", "specificity", "brier", "calibration_slope")
# Without a positive class, every other measure is a mean over the classes.
OF_ALL_CLASSES = ("accuracy", "miss_rate", "kappa", "mcc", "brier")
MEANS = "A mean is over the classes, each against the rest. The likeliest class is the answer."


class Subgroup(NamedTuple):
    column: str
    name: str
    rows: int
    scores: dict[str, BootstrapScores]


@dataclass(frozen=True)
class Summary:
    comparison: Comparison
    scores: dict[str, BootstrapScores]
    fold_aucs: dict[str, list[float]]
    subgroups: list[Subgroup]
    alerts: dict[str, AlertReport]

    @classmethod
    def of(
        cls,
        comparison: Comparison,
        seed: int,
        by: Mapping[str, tuple[list[str], Index]] | None = None,
        alerts: dict[str, AlertReport] | None = None,
    ) -> Self:
        """`by` holds, for each column, its groups' names and the group of each batch row."""
        results = comparison.results

        def score(rows: Index | slice) -> dict[str, BootstrapScores]:
            units = comparison.units[rows]
            bootstrap = Bootstrap(units if np.ptp(units) else stretches(len(units)), seed)
            return {name: bootstrap.score(r.predictions.take(rows)) for name, r in results.items()}

        folds = [np.flatnonzero(comparison.fold == fold) for fold in range(len(comparison.trained))]
        fold_aucs = {
            name: [result.predictions.take(rows).auc() for rows in folds]
            for name, result in results.items()
        }
        subgroups = []
        for column, (names, codes) in (by or {}).items():
            groups = codes[comparison.data.rows[comparison.rows]]
            for code in np.unique(groups):
                rows = np.flatnonzero(groups == code)
                subgroups.append(Subgroup(column, names[code], len(rows), score(rows)))
        return cls(comparison, score(slice(None)), fold_aucs, subgroups, alerts or {})

    def conclusion(self) -> str:
        return conclusion(self.scores, self._title("auc"))

    def notes(self) -> list[str]:
        comparison = self.comparison
        notes = list(comparison.data.notes)
        left = len(comparison.data) - len(comparison.rows)
        if left and comparison.fold is not None and comparison.split != "test":
            notes.append(
                f"{left:,} of {len(comparison.data):,} examples served for training alone."
            )
        for name, result in comparison.results.items():
            notes += [f"{name}: {note}" for note in result.notes]
        return notes

    def to_dict(self) -> dict[str, Any]:
        comparison, data = self.comparison, self.comparison.data
        methods = {
            name: _measures(self.scores[name])
            | {
                "auc_minus": {b: d._asdict() for b, d in self._differences(name).items()},
                "auc_fold_mean": float(mean_defined(np.array(self.fold_aucs[name], dtype=float))),
                "auc_by_fold": self.fold_aucs[name],
                "by_class": {
                    data.classes[code]: _measures(own)
                    for code, own in self.scores[name].by_class.items()
                },
                "episodes": self.alerts[name].to_dict() if self.alerts else None,
                "thresholds": result.thresholds,
                "confusion": result.predictions.confusion(),
                "seconds": result.seconds,
            }
            for name, result in comparison.results.items()
        }
        subgroups: dict[str, dict[str, Any]] = {}
        for column, name, rows, scores in self.subgroups:
            measured = {method: _measures(own) for method, own in scores.items()}
            subgroups.setdefault(column, {})[name] = {"rows": rows, "methods": measured}
        return {
            "conclusion": self.conclusion(),
            "split": comparison.split,
            "split_reason": comparison.reason,
            "folds": len(comparison.trained),
            "rows": len(data),
            "tested": len(comparison.rows),
            "classes": data.classes,
            "positive": None if data.positive is None else data.classes[data.positive],
            "resampled": comparison.resampled,
            "methods": methods,
            "subgroups": subgroups,
            "notes": self.notes(),
        }

    def tables(self) -> dict[str, ResultTable]:
        """Each table that has rows, by name."""
        tables = [self._headline(), pairs_table(self.scores, self._title("auc")), self._by_class()]
        tables += [*alert_tables(self.alerts), self._all(), self._groups(), self._folds()]
        return {table.name: table for table in tables if table.rows}

    def _title(self, measure: str) -> str:
        is_mean = self.comparison.data.positive is None and measure not in OF_ALL_CLASSES
        return "mean " * is_mean + TITLES[measure]

    def _differences(self, method: str) -> dict[str, Estimate]:
        others = [name for name in self.scores if name != method]
        return {name: self.scores[method].auc_minus(self.scores[name]) for name in others}

    def _headline(self) -> ResultTable:
        rows: list[list[Cell]] = []
        for method, scores in self.scores.items():
            figures = [scores.values[name] for name in HEADLINE]
            rows.append([method, scores["auc"], *figures, self.comparison.results[method].seconds])
        header = ["method", *map(self._title, ("auc", *HEADLINE)), "seconds"]
        note = f"95% intervals, from {RESAMPLES:,} resamples of {self.comparison.resampled}."
        if self.comparison.data.positive is None:
            note += " " + MEANS
        return ResultTable("results", "Results", header, rows, note)

    def _by_class(self) -> ResultTable:
        data = self.comparison.data
        tested = np.bincount(data.y[self.comparison.rows]).tolist()
        rows: list[list[Cell]] = [
            [data.classes[code], count, method, *(own[name] for name in CLASS_MEASURES)]
            for code, count in enumerate(tested)
            for method, scores in self.scores.items()
            if method != "majority" and (own := scores.by_class.get(code))
        ]
        header = ["class", "rows", "method", *(TITLES[name] for name in CLASS_MEASURES)]
        note = "Each class against the rest. The likeliest class is the answer."
        return ResultTable("by_class", "Each class", header, rows, note)

    def _all(self) -> ResultTable:
        rows: list[list[Cell]] = [
            [self._title(name), *(scores[name] for scores in self.scores.values())]
            for name in TITLES
        ]
        if self.comparison.data.positive is None:
            note = MEANS + " The Brier score is summed over the classes."
        elif self.comparison.fold is None:
            note = (
                "As in a worker, a risk is positive from the batch model's threshold on, or "
                "without one from the base rate. A baseline's answer is the likelier class."
            )
        else:
            events = self.comparison.data.inputs.events
            aim = "F1" if events else "sum of sensitivity and specificity"
            note = (
                "Each fold's threshold was chosen on its training rows, out of fold: for the best "
                f"{aim}, unless --sensitivity was given."
            )
        return ResultTable("metrics", "All measures", ["measure", *self.scores], rows, note)

    def _groups(self) -> ResultTable:
        names = ("auc", "sensitivity", "specificity", "calibration_slope")
        rows: list[list[Cell]] = [
            [column, group, count, method, *(own[name] for name in names)]
            for column, group, count, scores in self.subgroups
            for method, own in scores.items()
            if method != "majority"
        ]
        header = ["column", "group", "rows", "method", *map(self._title, names)]
        note = "A group that lies within one subject is resampled in stretches of its rows."
        return ResultTable(
            "subgroups", "Subgroups", header, rows, note * (self.comparison.resampled == "subjects")
        )

    def _folds(self) -> ResultTable:
        comparison, rows = self.comparison, list[list[Cell]]()
        positive = comparison.data.positive
        for fold, trained in enumerate(comparison.trained):
            y = comparison.data.y[comparison.rows[comparison.fold == fold]]
            share = [] if positive is None else [float(np.mean(y == positive))]
            aucs = [own[fold] for own in self.fold_aucs.values()]
            rows.append([fold + 1, trained, len(y), *share, *aucs])
        header = ["fold", "trained on", "tested on", *["share positive"] * (positive is not None)]
        title = "Mean AUC of the classes, by fold" if positive is None else "AUC by fold"
        return ResultTable("folds", title, [*header, *self.fold_aucs], rows)


def _measures(scores: BootstrapScores) -> dict[str, Any]:
    return scores.values | {"intervals": {name: scores[name][1:] for name in scores.values}}
