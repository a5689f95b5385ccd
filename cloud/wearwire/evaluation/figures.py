"""The report's figures, as SVG."""

import io
import textwrap
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray
from sklearn.calibration import calibration_curve
from sklearn.metrics import precision_recall_curve, roc_curve

from wearwire.evaluation.diagnostics import Diagnostics
from wearwire.evaluation.episodes import AlertReport
from wearwire.evaluation.metrics import Floats, Index
from wearwire.evaluation.result_tables import printable
from wearwire.evaluation.results import Comparison
from wearwire.inference.auc import fold_weight

# Okabe and Ito's colours, which the colour-blind can tell apart.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
CHANCE: dict[str, Any] = {"color": "#888888", "linestyle": ":", "linewidth": 1}
STYLE: dict[Any, Any] = {
    "font.size": 9,
    "font.sans-serif": ["DejaVu Sans"],
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "wearwire",
    # A column named $x$ is not a formula.
    "text.parse_math": False,
}
POINTS = 400
GRID = np.linspace(0, 1, POINTS - 1)
MOST_INPUTS = 15
# A figure's size in inches, and the height of a line of its text.
WIDTH, HEIGHT, LINE = 4.6, 4.1, 0.15


class Chart(NamedTuple):
    title: str
    caption: str
    svg: bytes


class Plotter:
    """Draws a comparison's figures into `charts`, each method in one colour throughout."""

    def __init__(self, comparison: Comparison) -> None:
        self.comparison, self.charts = comparison, list[Chart]()
        self.methods = [name for name in comparison.results if name != "majority"]

    def curves(self, label: int) -> None:
        """ROC, precision-recall, calibration and decision curves of one class against the rest."""
        results, of = self.comparison.results, f": class {self.comparison.data.classes[label]}"
        truth = self.comparison.data.y[self.comparison.rows] == label
        risks = {name: results[name].predictions.proba[:, label] for name in self.methods}
        share = truth.mean()
        folds = next(iter(results.values())).predictions.fold_rows()
        mean = "The mean over folds. " * (len(folds) > 1)
        caption = mean + "Dotted: chance."
        with self._axes("ROC" + of, "false alarm rate", "sensitivity", caption) as axes:
            axes.plot([0, 1], [0, 1], **CHANCE)
            for name, risk in risks.items():
                self._line(axes, name, np.r_[0, GRID], np.r_[0, mean_roc(truth, risk, folds)])
        caption = mean + "Dotted: chance."
        with self._axes("Precision and recall" + of, "sensitivity", "precision", caption) as axes:
            axes.plot(GRID, mean_precision(truth, np.zeros(len(truth)), folds), **CHANCE)
            axes.set_ylim(0, 1.02)
            for name, risk in risks.items():
                self._line(axes, name, GRID, mean_precision(truth, risk, folds))
        caption = "Each point is a tenth of the rows. Dotted: ideal."
        with self._axes("Calibration" + of, "predicted risk", "observed share", caption) as axes:
            reach = share
            for name, risk in risks.items():
                observed, predicted = calibration_curve(truth, risk, n_bins=10, strategy="quantile")
                self._line(axes, name, predicted, observed, marker="o", markersize=3)
                reach = max(reach, observed.max(), predicted.max())
            # For a rare class, axes that ran to 1 would squeeze every point into a corner.
            axes.plot([0, reach], [0, reach], **CHANCE)
        caption = "True positives per row, less false ones at the threshold's odds. Dotted: "
        caption += "acting on everyone, and on no one."
        with self._axes("Decision curve" + of, "risk threshold", "net benefit", caption) as axes:
            highest = min(0.95, 3 * reach)
            levels = np.linspace(highest / 95, highest, 95)
            axes.plot(levels, net_benefit(truth, np.ones(len(truth)), levels), **CHANCE)
            axes.plot([0, highest], [0, 0], **CHANCE)
            axes.set_ylim(-0.15 * share, 1.05 * share)
            for name, risk in risks.items():
                self._line(axes, name, levels, net_benefit(truth, risk, levels))

    def alerts(self, reports: Mapping[str, AlertReport]) -> None:
        """Episodes caught against false alerts, as the budget of false alerts grows."""
        keys = ("false_alerts_per_subject_hour", "share_caught")
        caption = "Dots: each budget of false alerts. Rings: the policy that training chose."
        labels = ("Alert curve", "false alerts a subject-hour", "share of episodes caught")
        with self._axes(*labels, caption) as axes:
            rates: list[float] = []
            for name in self.methods:
                points = [reports[name].figures, *reports[name].curve]
                x, y = np.array([[p[key] for key in keys] for p in points], dtype=np.float64).T
                self._line(axes, name, x[1:], y[1:], marker="o", markersize=3, clip_on=False)
                colour = self._style(name)["color"]
                axes.plot(x[0], y[0], "o", color=colour, ms=9, fillstyle="none", clip_on=False)
                rates += x[x > 0].tolist()
            # Budgets span powers of ten, and include none at all.
            tens = np.log10(rates or [1])
            axes.set_xscale("symlog", linthresh=10 ** np.floor(tens.min()), linscale=0.4)
            axes.xaxis.set_major_formatter("{x:g}")
            axes.set(xlim=(0, 10 ** np.ceil(tens.max())), ylim=(0, 1.03))

    def learning(self, found: Diagnostics) -> None:
        caption = f"Trained and tuned afresh on parts of fold {found.fold + 1}'s training rows. "
        caption += "Dotted: chance."
        with self._axes("Learning curve", "training rows", "test AUC", caption) as axes:
            for name, points in found.learning.items():
                self._line(axes, name, *np.array(points).T, marker="o", markersize=3)
            axes.axhline(0.5, **CHANCE)
            axes.set_xlim(left=0)

    def searches(self, found: Diagnostics) -> None:
        caption = (
            f"One run each on fold {found.fold + 1}'s inner folds, with one space and budget. "
        )
        caption += "The method's own search starts from the middle of each range."
        for name, runs in found.searches.items():
            with self._axes(f"Search: {name}", "settings tried", "best loss", caption) as axes:
                for label, losses in zip((name, "random search"), runs, strict=True):
                    best = np.fmin.accumulate(np.array(losses, dtype=np.float64))
                    self._line(
                        axes, label, np.arange(len(best)) + 1.0, best, drawstyle="steps-post"
                    )
                axes.xaxis.set_major_locator(MaxNLocator(integer=True))

    def along_stream(self) -> None:
        caption = "Each point is a twentieth of the stream."
        with self._axes("Learning curve", "examples scored", "accuracy", caption) as axes:
            for name, result in self.comparison.results.items():
                right = result.predictions.decided == result.predictions.y
                parts = np.array_split(right, min(20, len(right)))
                ends = np.cumsum([len(part) for part in parts], dtype=np.float64)
                self._line(axes, name, ends, np.array([part.mean() for part in parts]))

    def importance(self, name: str, falls: Floats) -> None:
        top = np.argsort(falls.mean(axis=0))[-MOST_INPUTS:]
        names = self.comparison.data.inputs.source_names
        inputs = [textwrap.fill(printable(names[column]), 28) for column in top]
        lines = max(text.count("\n") + 1.3 for text in inputs) * len(inputs)
        height = max(HEIGHT, 1 + LINE * lines)
        caption = "Bars: the mean over folds. Dots: each fold."
        title = f"Permutation importance: {name}"
        with self._axes(title, "fall in test AUC when shuffled", "", caption, height) as axes:
            places = np.arange(len(top))
            axes.barh(places, falls.mean(axis=0)[top], color=self._style(name)["color"], alpha=0.6)
            axes.plot(falls[:, top].T, places, ".", color="#333333", markersize=3)
            axes.set_yticks(places, inputs)
            axes.xaxis.set_major_locator(MaxNLocator(4))

    @contextmanager
    def _axes(
        self, title: str, x: str, y: str, caption: str, height: float = HEIGHT
    ) -> Iterator[Axes]:
        with matplotlib.rc_context(STYLE), warnings.catch_warnings():
            # The browser draws the text, in fonts of its own.
            warnings.filterwarnings("ignore", "Glyph .* missing from font")
            figure = Figure(figsize=(WIDTH, height), layout="constrained")
            figure.suptitle(textwrap.fill(printable(title), 46), fontsize=10, fontweight="bold")
            axes = figure.add_subplot(xlabel=x, ylabel=y)
            yield axes
            if names := axes.get_legend_handles_labels()[1]:
                columns = int(np.clip(72 // (max(map(len, names)) + 7), 1, 3))
                figure.legend(
                    loc="outside lower center", ncols=columns, fontsize=8, columnspacing=1
                )
            svg = io.BytesIO()
            figure.savefig(svg, format="svg", metadata={"Date": None, "Title": printable(title)})
        self.charts.append(Chart(title, caption, svg.getvalue()))

    def _line(self, axes: Axes, name: str, x: Floats, y: Floats, **style: Any) -> None:
        kept = np.linspace(0, len(x) - 1, min(len(x), POINTS)).round().astype(int)
        label = textwrap.fill(printable(name), 60)
        axes.plot(x[kept], y[kept], label=label, linewidth=1.4, **self._style(name), **style)

    def _style(self, name: str) -> dict[str, Any]:
        if name not in self.methods:
            return {"color": "#888888", "linestyle": "--"}
        line, colour = divmod(self.methods.index(name), len(COLOURS))
        return {"color": COLOURS[colour], "linestyle": ("-", "--", "-.")[line % 3]}


def mean_roc(truth: NDArray[np.bool_], risk: Floats, folds: list[Index]) -> Floats:
    """Sensitivity at each false alarm rate of `GRID`, weighted so that its area is the AUC."""
    folds = [rows for rows in folds if 0 < truth[rows].sum() < len(rows)]
    curves = [np.interp(GRID, *roc_curve(truth[rows], risk[rows])[:2]) for rows in folds]
    weights = [fold_weight(truth[rows].sum(), (~truth[rows]).sum()) for rows in folds]
    return np.average(curves, axis=0, weights=weights) if folds else GRID * np.nan


def mean_precision(truth: NDArray[np.bool_], risk: Floats, folds: list[Index]) -> Floats:
    """Precision at each sensitivity of `GRID`, weighted so that its area is average precision."""
    folds = [rows for rows in folds if truth[rows].any()]
    points = [precision_recall_curve(truth[rows], risk[rows])[:2] for rows in folds]
    curves = [precision[-2::-1][recall[-2::-1].searchsorted(GRID)] for precision, recall in points]
    return np.asarray(np.average(curves, axis=0, weights=[truth[rows].sum() for rows in folds]))


def net_benefit(truth: NDArray[np.bool_], risk: Floats, levels: Floats) -> Floats:
    """Vickers and Elkin's measure of acting on each row whose risk reaches a level."""
    true, false = (
        len(own) - np.sort(own).searchsorted(levels) for own in (risk[truth], risk[~truth])
    )
    return np.asarray((true - false * levels / (1 - levels)) / len(truth))
