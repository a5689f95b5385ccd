"""`evaluate`: methods beside baselines, by nested cross-validation or as a stream."""

import textwrap
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

from wearwire.api.checks import check_one_aim, check_out, false_alerts_an_hour, listed, public
from wearwire.api.loading import Data, Source, load
from wearwire.api.results import Library, Part, Progress, Result, Section
from wearwire.models.methods import DEFAULT_METHOD, METHODS
from wearwire.models.splits import FOLDS
from wearwire.wire.errors import DataError

if TYPE_CHECKING:
    from wearwire.evaluation.diagnostics import Diagnostics
    from wearwire.evaluation.summary import Summary

PRINTED = ("results", "differences", "by_class", "alerts", "subgroups")


@dataclass(repr=False, eq=False)
class Evaluation(Result):
    """What `evaluate` measured. `to_frame()` has a row for each method, and a column a measure.

    Attributes:
        provenance: The data's name and hash, the call or command, the seed and the versions.

    >>> result = evaluate("breast-cancer", "naive-bayes", stream=True)
    >>> result.to_frame()["method"].tolist()
    ['naive-bayes', 'naive-bayes + os-elm', 'no-change', 'majority']
    """

    provenance: dict[str, Any]
    _summary: "Summary"
    # What was trained on, and then any source that was only tested.
    _data: list[Data]
    # The further training that only a report needs.
    _diagnose: Callable[[], "tuple[Summary, Diagnostics | None]"]
    library: Library = "pandas"

    @public
    def report(self, path: str | Path) -> None:
        """Write one self-contained HTML page, with every table and figure.

        Its learning curves and permutation importance take further training.

        Args:
            path: The file to write.
        """
        from wearwire.evaluation.report import render

        check_out(path, *(data.source for data in self._data), option="--report")
        page = render(*self._diagnose(), self.provenance, self._data[0].table.notes)
        Path(path).write_text(page, encoding="utf-8", errors="replace")

    @public
    def save_tables(self, folder: str | Path) -> None:
        """Write each table as Markdown, LaTeX and CSV.

        Args:
            folder: Where they go. It is made if need be.
        """
        from wearwire.evaluation.result_tables import write_tables

        tables, folder = self._summary.tables(), Path(folder)
        folder.mkdir(parents=True, exist_ok=True)
        for name in tables:
            check_out(
                folder / f"{name}.csv", *(data.source for data in self._data), option="--tables"
            )
        write_tables(list(tables.values()), folder)

    def _facts(self) -> dict[str, Any]:
        return self._summary.to_dict() | self.provenance

    def _records(self) -> list[dict[str, Any]]:
        return [
            {"method": method, "auc": own["auc"]}
            | dict(zip(("auc_low", "auc_high"), own["intervals"]["auc"], strict=True))
            | {name: own[name] for name in (*own["intervals"], "seconds")}
            for method, own in self._summary.to_dict()["methods"].items()
        ]

    def _parts(self) -> list[Part]:
        comparison, tables = self._summary.comparison, self._summary.tables()
        shown = [tables[name] for name in PRINTED if name in tables]
        return [
            textwrap.wrap(self._summary.conclusion(), 100, break_on_hyphens=False),
            textwrap.wrap(f"Split: {comparison.split}. {comparison.reason}", 100),
            *(Section(t.header, t.cells, t.title, t.note) for t in shown),
            self._summary.notes(),
        ]

    def _figures(self) -> dict[str, bytes]:
        from wearwire.evaluation.report import curves

        return {chart.title: chart.svg for chart in curves(self._summary.comparison)}


@public
def evaluate(
    data: Source,
    methods: str | Iterable[str] = (),
    *,
    folds: int = FOLDS,
    test: Source | None = None,
    score: str | Iterable[str] = (),
    budget: int | None = None,
    settings: Mapping[str, Any] | None = None,
    false_alerts: str | float | None = None,
    sensitivity: float | None = None,
    sample: int | None = None,
    by: str | Iterable[str] = (),
    stream: bool = False,
    label_delay: float = 0.0,
    rate: float = 1.0,
    batch_rows: int = 64,
    importance: bool = False,
    jobs: int | None = None,
    seed: int = 0,
    progress: Progress | None = None,
    **options: Any,
) -> Evaluation:
    """Measure methods beside the baselines, with nothing fitted on test rows.

    The split is by subject where there are subjects, and by time where there is a time.
    Otherwise it is stratified, unless the table shows that this would leak.

    Args:
        data: What `load` takes or returns.
        methods: One name or several. Default: "bfo-cnn-gru", or "os-elm" on a stream.
        folds: Outer folds. Each is tuned on inner folds of its own.
        test: Train on all of the data, and test on this source in place of folds. It is read
            with the same data options.
        score: A column that holds a score you already have, to measure as a baseline.
        budget: How many settings each search may try. Each method has its own default.
        settings: Settings of the methods to fix, which are then not searched.
        false_alerts: The most false alerts for a subject, such as "1/h", as for `train`.
        sensitivity: Set each threshold to catch this share of positive training rows. Default:
            the threshold with the best sum of sensitivity and specificity there.
        sample: Use only this many examples, drawn by the seed.
        by: Also measure each subgroup of a column, or of several.
        stream: Predict and then learn, in order, as a worker does, in place of folds.
        label_delay: On a stream, the seconds from a reading to its label.
        rate: On a stream, the readings a second, where the table has no time.
        batch_rows: On a stream, the examples that reach the learner at once.
        importance: Measure permutation importance now, which spares `report()` a second fit of
            the folds.
        jobs: Folds to run at once. Default: one a core, for methods that are slow enough to gain.
        seed: Fixes every random choice.
        progress: Called with the steps done and the steps in all.
        **options: Data options, as for `load`.

    >>> result = evaluate("breast-cancer", "logistic", folds=2, sample=60).to_dict()
    >>> result["split"], result["methods"]["logistic"]["auc"] > 0.9
    ('stratified', True)
    """
    # These load scikit-learn, which `wearwire evaluate --help` should not wait for.
    from wearwire.api.sources import examine, examine_test
    from wearwire.evaluation import cross_validation as cv
    from wearwire.evaluation.diagnostics import diagnose
    from wearwire.evaluation.episodes import measure_alerts
    from wearwire.evaluation.external import external_split, shared_subjects
    from wearwire.evaluation.provenance import data_hash, versions
    from wearwire.evaluation.scores import score_baselines
    from wearwire.evaluation.stream import run_stream
    from wearwire.evaluation.subgroups import subgroups
    from wearwire.evaluation.summary import Summary
    from wearwire.models.alert_choice import check_budget

    check_one_aim(allowed := false_alerts_an_hour(false_alerts), sensitivity)
    named = listed(methods) or ["os-elm" if stream else DEFAULT_METHOD]
    scored = listed(score)
    if stream:
        idle = {"--folds": folds != FOLDS, "--sensitivity": sensitivity, "--sample": sample}
        idle |= {"--score": bool(scored), "--false-alerts": allowed is not None}
        idle["--test"] = test is not None
    else:
        idle = {"--label-delay": label_delay, "--rate": rate != 1, "--batch-rows": batch_rows != 64}
        idle["--method no-change"] = "no-change" in named
    for option in filter(idle.get, idle):
        raise DataError(f"{option} {'cannot go with' if stream else 'needs'} --stream")
    if test is not None and folds != FOLDS:
        raise DataError("--folds cannot go with --test, which is tested once")
    for method in set(named) - {*METHODS, "no-change"}:
        raise DataError(f"no method is named {method!r}; there are {', '.join(METHODS)}")

    data = load(data, **options)
    tested = training = examine(data, scored, whole=bool(by := listed(by)))
    sources, examples = [training], training.examples
    if test is not None:
        sources.append(tested := examine_test(test, training))
    batches = [source.rows for source in sources if source.rows is not None]
    first_tested = 0 if test is None else training.length
    groups = {column: subgroups(batches[-1], column, first_tested) for column in by}
    if sensitivity and examples.positive is None:
        raise DataError("--sensitivity needs a positive class: name one with --positive")
    check_budget(examples, allowed)
    specs = [
        cv.MethodSpec(method, budget, dict(settings or {}), sensitivity, None, allowed)
        for method in named
    ]
    if stream:
        pace: dict[str, Any] = {"label_delay": label_delay, "rate": rate, "batch_rows": batch_rows}
        comparison = run_stream(examples, specs, **pace, seed=seed, progress=progress)
        summary = Summary.of(comparison, seed, groups)
    else:
        specs = cv.with_baselines(specs, score_baselines(batches, scored, examples))
        studied = [method for method in named if method != "majority"]
        # A random sample of the rows is no timeline to replay.
        whole = sample is None or sample >= sum(len(source.examples) for source in sources)
        if test is None:
            examples, split = cv.outer_split(examples, folds, seed, sample)
        else:
            other = tested.data
            notes = [*tested.notes, *shared_subjects(data.table.subjects, other.table.subjects)]
            both = external_split(examples, tested.examples, training.length, other.title, notes)
            examples, split = cv.sampled(*both, seed, sample)

        def measure(explained: list[str]) -> Summary:
            rest: dict[str, Any] = {"jobs": jobs, "explained": explained, "progress": progress}
            compared = cv.cross_validate(examples, split, specs, seed, **rest)
            rows = chain.from_iterable(source.batches() for source in sources)
            alerts = measure_alerts(compared, seed, rows) if whole else {}
            return Summary.of(compared, seed, groups, alerts)

        summary = measure(studied if importance else [])

    def diagnosed() -> "tuple[Summary, Diagnostics | None]":
        if stream:
            return summary, None
        full = summary if importance else measure(studied)
        curved = [spec for spec in specs if spec.method in (*studied, "logistic")]
        return full, diagnose(full.comparison, split, curved, seed, progress)

    chosen = vars(data.options) | (pace if stream else {"folds": folds, "sample": sample})
    chosen |= {"stream": stream, "budget": budget, "settings": settings, "sensitivity": sensitivity}
    chosen |= {"score": scored, "by": by, "false_alerts": false_alerts}
    if test is not None:
        chosen |= {"folds": None, "test": tested.data.table.name}
    call = (f"{name}={value!r}" for name, value in chosen.items() if value)
    provenance = {
        "data": data.title,
        "data_sha256": data_hash(examples),
        "command": f"evaluate({data.table.name!r}, {named!r}, {', '.join(call)})",
        "seed": seed,
        "versions": versions(),
    }
    return Evaluation(
        provenance, summary, [source.data for source in sources], diagnosed, data.library
    )
