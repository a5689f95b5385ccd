"""Run each paper's experiments under its own protocol and under the honest one."""

import lzma
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from itertools import zip_longest
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from wearwire.evaluation.bootstrap import Bootstrap, Estimate
from wearwire.evaluation.cross_validation import MethodSpec, cross_validate, outer_split
from wearwire.evaluation.metrics import TITLES
from wearwire.evaluation.papers.claims import PAPERS, Claims, Paper, TableRow
from wearwire.evaluation.papers.protocols import oversampled
from wearwire.evaluation.papers.run_cache import RunCache
from wearwire.evaluation.papers.sources import PaperData
from wearwire.evaluation.provenance import data_hash
from wearwire.evaluation.result_tables import Cell, ResultTable
from wearwire.models.dataset import Dataset
from wearwire.models.methods import BASELINES
from wearwire.tables import Table
from wearwire.wire import frame

COLUMNS = ("claimed", "paper's protocol", "honest")
FRAME_ROWS = 64


class Line(NamedTuple):
    model: str
    measure: str
    claimed: float | None
    paper_protocol: float | None
    honest: Estimate | None


class Experiment(NamedTuple):
    """One data set's table in one paper."""

    paper: str
    data: str
    note: str
    lines: list[Line]


@dataclass
class Reproduction:
    """`budget` overrides that of each search, and `folds` are the honest protocol's."""

    folder: Path
    run_cache: RunCache
    folds: int
    budget: int | None
    seed: int
    jobs: int | None
    experiments: list[Experiment] = field(default_factory=list)
    balance: list[list[Cell]] = field(default_factory=list)
    sizes: list[list[Cell]] = field(default_factory=list)
    skipped: list[dict[str, str]] = field(default_factory=list)

    def run(self, names: list[str], progress: Callable[[int, int], None]) -> None:
        work = []
        for name in names:
            for source, entries in PAPERS[name].experiments:
                if (self.folder / source.file).is_file():
                    work.append((name, source, entries))
                else:
                    self.skipped.append(
                        {"paper": name, "file": source.file, "from": source.publisher}
                    )
        done, total = 0, sum(len(entries) for _, _, entries in work)
        for name, source, entries in work:
            paper, table = PAPERS[name], source.open(self.folder)
            data = source.sample(whole := Dataset.of(table.read()), self.seed)
            lines: list[Line] = []
            for entry in entries:
                progress(done, total)
                lines += self._lines(paper, data, entry)
                progress(done := done + 1, total)
            split = outer_split(data, self.folds, self.seed)[1]
            note = (
                f"{len(data):,} rows. {source.remark} "
                f"Paper's protocol: {paper.protocol.description} "
                f"Honest: nested cross-validation in {len(split.folds)} folds. {split.reason}"
            )
            self.experiments.append(Experiment(name, source.name, note.replace("  ", " "), lines))
            if source.name in paper.balanced:
                self._count(source, whole, paper.balanced[source.name])
                self._compress(source, table, *paper.sizes[source.name])

    def tables(self) -> list[ResultTable]:
        """Each paper's tables, and last the accuracy and AUC of them all."""
        tables = []
        for name, data, note, lines in self.experiments:
            rows: list[list[Cell]] = [[a, TITLES[b], *figures] for a, b, *figures in lines]
            title = f"{name} on {data} ({PAPERS[name].citation})"
            header = ["model", "measure", *COLUMNS]
            tables.append(ResultTable(f"{name}-{data.lower()}", title, header, rows, note))
        note = "Of each whole file. The honest protocol resamples inside training folds alone."
        header = ["data", "class", *COLUMNS]
        tables.append(ResultTable("smote", "Class counts after SMOTE", header, self.balance, note))
        note = (
            "The paper compresses the whole file. A device cannot wait for that: the honest figure "
            f"is the same rows in frames of {FRAME_ROWS}, each of which decodes alone."
        )
        tables.append(
            ResultTable("lzma", "LZMA sizes, in kB", ["data", "size", *COLUMNS], self.sizes, note)
        )
        return [table for table in (*tables, self._overview()) if table.rows]

    def to_dict(self) -> dict[str, Any]:
        papers: dict[str, Any] = {}
        for name, data, note, lines in self.experiments:
            about = {"title": PAPERS[name].title, "citation": PAPERS[name].citation, "data": {}}
            rows = [
                line._asdict() | {"honest": line.honest and line.honest._asdict()} for line in lines
            ]
            papers.setdefault(name, about)["data"][data] = {"note": note, "rows": rows}
        figures = ("claimed", "paper_protocol", "honest")
        return {
            "papers": papers,
            "smote": [dict(zip(("data", "class", *figures), r, strict=True)) for r in self.balance],
            "lzma": [dict(zip(("data", "size", *figures), r, strict=True)) for r in self.sizes],
            "skipped": self.skipped,
            "resumed": self.run_cache.resumed,
        }

    def _lines(self, paper: Paper, data: Dataset, entry: TableRow) -> Iterator[Line]:
        spec = entry.spec
        if self.budget is not None and spec.method not in BASELINES:
            spec = replace(spec, budget=self.budget)
        key = (data_hash(data), spec, self.seed)
        theirs = self.run_cache.get(
            (*key, paper.protocol),
            lambda: paper.protocol.score(data, spec, self.seed, entry.smote),
        )
        honest = self.run_cache.get((*key, self.folds), lambda: self._honest(data, spec))

        def shares(claims: Claims) -> Iterator[tuple[str, float | None]]:
            for name, percent in zip_longest((*paper.measures, "auc"), claims):
                yield name, None if percent is None else round(percent / 100, 4)

        for name, claim in shares(entry.claimed):
            if entry.claimed or name in ("accuracy", "auc"):
                yield Line(entry.title, name, claim, theirs["test"][name], Estimate(*honest[name]))
        for name, claim in shares(entry.claimed_on_training):
            if claim is not None:
                title = f"{entry.title}, on its training rows"
                yield Line(title, name, claim, theirs["training"][name], None)

    def _honest(self, data: Dataset, spec: MethodSpec) -> dict[str, Estimate]:
        data, split = outer_split(data, self.folds, self.seed)
        comparison = cross_validate(data, split, [spec], self.seed, jobs=self.jobs)
        predictions = comparison.results[spec.method].predictions
        scores = Bootstrap(comparison.units, self.seed).score(predictions)
        return {name: scores[name] for name in TITLES}

    def _count(self, source: PaperData, data: Dataset, claimed: int) -> None:
        after, before = np.bincount(oversampled(data, self.seed).y), np.bincount(data.y)
        for code, name in enumerate(("negative", "positive")):
            self.balance.append([source.name, name, claimed, int(after[code]), int(before[code])])

    def _compress(
        self, source: PaperData, table: Table, claimed_plain: int, claimed_packed: int
    ) -> None:
        plain = (self.folder / source.file).read_bytes()
        batches = table.batches(FRAME_ROWS)
        framed = sum(len(frame.encode(batch, 0, seq)) for seq, batch in enumerate(batches))
        file, packed, sent = (
            round(n / 1000) for n in (len(plain), len(lzma.compress(plain)), framed)
        )
        self.sizes.append([source.name, "file", claimed_plain, file, file])
        self.sizes.append([source.name, "compressed", claimed_packed, packed, sent])

    def _overview(self) -> ResultTable:
        rows: list[list[Cell]] = []
        for name, data, _, lines in self.experiments:
            aucs = {line.model: line for line in lines if line.measure == "auc"}
            for model, measure, claimed, theirs, honest in lines:
                if measure == "accuracy" and honest is not None:
                    figures = [claimed, theirs, honest.value, aucs[model].honest]
                    rows.append([name, data, model, *figures])
        header = ["paper", "data", "model", *COLUMNS, "honest AUC"]
        return ResultTable("accuracy", "Accuracy", header, rows)
