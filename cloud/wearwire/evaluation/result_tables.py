"""Tables of results as Markdown, LaTeX and CSV. Users' text stays text in each."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from wearwire.evaluation.bootstrap import Estimate
from wearwire.tables import write_table
from wearwire.wire.batch import Batch
from wearwire.wire.schema import Column, Kind, Schema

Cell = str | int | float | Estimate | None

# Below this, a figure is the rounding error of a 0.
NEGLIGIBLE = 1e-12

LATEX = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    # After a line break these two would be read as its arguments.
    "[": "{[}",
    "*": "{*}",
} | {sign: "\\" + sign for sign in "&%$#_{}"}


@dataclass(frozen=True)
class ResultTable:
    """One table. `name` is its files' stem, and never holds users' text."""

    name: str
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    note: str = ""

    @property
    def numeric(self) -> list[bool]:
        columns = range(len(self.header))
        return [not any(isinstance(row[i], str) for row in self.rows) for i in columns]

    @property
    def cells(self) -> list[list[str]]:
        return [[spell(cell) for cell in row] for row in self.rows]

    def markdown(self) -> str:
        def escape(text: str) -> str:
            return re.sub(r"[\\`*_\[\]<>|&~$]", r"\\\g<0>", printable(text))

        rule = ["---:" if numeric else "---" for numeric in self.numeric]
        head, *body = [[escape(text) for text in row] for row in [self.header, *self.cells]]
        lines = "\n".join(f"| {' | '.join(row)} |" for row in [head, rule, *body])
        return f"**{escape(self.title)}**\n\n{lines}\n" + f"\n{escape(self.note)}\n" * bool(
            self.note
        )

    def latex(self) -> str:
        def escape(text: str) -> str:
            return printable(text).translate(str.maketrans(LATEX))

        head, *body = [" & ".join(map(escape, row)) + r" \\" for row in [self.header, *self.cells]]
        columns = "".join("r" if numeric else "l" for numeric in self.numeric)
        caption = escape(f"{self.title}. {self.note}".strip())
        lines = [
            r"% needs \usepackage{adjustbox,booktabs}",
            r"\begin{table}",
            r"\centering",
            rf"\caption{{{caption}}}",
            r"\begin{adjustbox}{max width=\linewidth}",
            rf"\begin{{tabular}}{{{columns}}}",
            *(r"\toprule", head, r"\midrule", *body, r"\bottomrule"),
            r"\end{tabular}",
            r"\end{adjustbox}",
            r"\end{table}",
        ]
        return "\n".join(lines) + "\n"

    def batch(self) -> Batch:
        """Numbers at full precision, with an interval's ends in columns of their own."""
        arrays = {}
        for i, (name, numeric) in enumerate(zip(self.header, self.numeric, strict=True)):
            cells = [row[i] for row in self.rows]
            if not numeric:
                arrays[name] = np.array([spell(cell) for cell in cells], dtype=object)
                continue
            triples = [c if isinstance(c, Estimate) else (c, None, None) for c in cells]
            arrays[name], low, high = np.array(triples, dtype=np.float64).T.copy()
            if any(isinstance(cell, Estimate) for cell in cells):
                arrays |= {f"{name} low": low, f"{name} high": high}
        kinds = {
            name: Kind.TEXT if a.dtype == object else Kind.NUMBER for name, a in arrays.items()
        }
        return Batch(Schema(tuple(Column(*item) for item in kinds.items())), tuple(arrays.values()))


def write_tables(tables: Sequence[ResultTable], folder: Path) -> None:
    """NAME.md, NAME.tex and NAME.csv for each."""
    folder.mkdir(parents=True, exist_ok=True)
    for table in tables:
        (folder / f"{table.name}.md").write_text(table.markdown(), encoding="utf-8")
        (folder / f"{table.name}.tex").write_text(table.latex(), encoding="utf-8")
        write_table(folder / f"{table.name}.csv", [table.batch()])


def spell(cell: Cell) -> str:
    if isinstance(cell, Estimate):
        value = spell(cell.value) if abs(cell.value) <= NEGLIGIBLE else _unrounded(cell.value)
        interval = f" ({_unrounded(cell.low)} to {_unrounded(cell.high)})"
        return value + interval * (not math.isnan(cell.low))
    if cell is None or (isinstance(cell, float) and math.isnan(cell)):
        return "-"
    if isinstance(cell, str):
        return printable(cell)
    return f"{cell:,.0f}" if isinstance(cell, int) or abs(cell) >= 1000 else f"{cell:z.3f}"


def _unrounded(number: float) -> str:
    """Never 0.000, which would hide the side of 0 that an interval ends on."""
    if abs(number) <= NEGLIGIBLE:
        return "0"
    return f"{number:.1g}" if abs(number) < 0.0005 else spell(number)


def printable(text: str) -> str:
    return "".join(c if c.isprintable() else " " for c in text)
