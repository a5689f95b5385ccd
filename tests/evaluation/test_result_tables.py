import csv

import numpy as np

from wearwire.evaluation.bootstrap import Estimate
from wearwire.evaluation.result_tables import ResultTable, write_tables

SHEET = ResultTable(
    "t",
    "A & B",
    ["group", "AUC", "rows"],
    [
        ["=1+1", Estimate(0.81234567, 0.7, 0.9), 1200],
        ["a|b\n<i>[x](y)", Estimate(0.5, np.nan, np.nan), 3],
        ["[\\input{x}_50%", None, 4],
    ],
)


def test_markdown():
    assert SHEET.markdown().splitlines()[2:] == [
        "| group | AUC | rows |",
        "| --- | ---: | ---: |",
        "| =1+1 | 0.812 (0.700 to 0.900) | 1,200 |",
        r"| a\|b \<i\>\[x\](y) | 0.500 | 3 |",
        r"| \[\\input{x}\_50% | - | 4 |",
    ]


def test_latex():
    lines = SHEET.latex().splitlines()
    assert r"\caption{A \& B.}" in lines
    assert r"\begin{tabular}{lrr}" in lines
    assert r"{[}\textbackslash{}input\{x\}\_50\% & - & 4 \\" in lines


def test_csv_has_whole_numbers_and_no_formula(tmp_path):
    write_tables([SHEET], tmp_path)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["t.csv", "t.md", "t.tex"]
    first, *_ = csv.DictReader((tmp_path / "t.csv").read_text().splitlines())
    assert [float(first[name]) for name in ("AUC", "AUC low", "rows")] == [0.81234567, 0.7, 1200]
    assert first["group"].endswith("=1+1")
    assert not first["group"].startswith("=")
