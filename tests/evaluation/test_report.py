"""The report as it is read: its conclusion, its figures, and its tables on paper."""

import io
import math
import re
import shutil
import unicodedata
from collections import Counter
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest
from playwright.sync_api import sync_playwright
from pypdf import PdfReader

from tests.models.samples import batch_of
from tests.support import need
from wearwire.evaluation.bootstrap import RESAMPLES, BootstrapScores, Estimate
from wearwire.evaluation.cross_validation import MethodSpec, cross_validate, outer_split
from wearwire.evaluation.diagnostics import Diagnostics
from wearwire.evaluation.episodes import measure_alerts
from wearwire.evaluation.ranking import conclusion, pairs_table
from wearwire.evaluation.report import render
from wearwire.evaluation.result_tables import spell
from wearwire.evaluation.summary import Summary
from wearwire.models.dataset import Dataset

LONG_INPUT = "systolic_pressure_while_standing_after_three_minutes_of_rest"
CLASSES = np.array(["asleep", "walking_on_a_treadmill_at_a_pace_of_their_own_choice", "sitting up"])
PROVENANCE = {"data": "made", "command": "", "data_sha256": "0" * 64, "seed": 0, "versions": {}}
# A4 without the page's margins, in CSS pixels.
PRINTED_WIDTH = int((210 - 2 * 14) / 25.4 * 96)


def scores(**aucs):
    """Any two differ by about 0.03 either way in the resamples."""
    rng = np.random.default_rng(0)
    return {
        name: BootstrapScores({"auc": auc}, {"auc": rng.normal(0, 0.01, RESAMPLES)}, 100)
        for name, auc in aucs.items()
    }


@pytest.mark.parametrize(
    ("aucs", "sentence"),
    [
        (
            {"a": 0.7, "b": 0.9, "majority": 0.5},
            "b has the highest AUC, 0.900, and its lead is shown over every other method.",
        ),
        (
            {"a": 0.89, "b": 0.9, "c": 0.7, "majority": 0.5},
            "b has the highest AUC, 0.900; its lead is shown over c and majority, but not over a.",
        ),
        (
            {"a": 0.9, "b": 0.9, "majority": 0.5},
            "a and b share the highest AUC, 0.900, and the lead is shown over every other method.",
        ),
        (
            {"a": 0.51, "b": 0.3, "majority": 0.5},
            "No method is shown to do better than chance: the highest AUC is 0.510, by a.",
        ),
        ({"a": math.nan}, "The AUC is undefined: no fold tested more than one class."),
    ],
)
def test_the_conclusion_claims_only_what_is_shown(aucs, sentence):
    assert re.sub(r" \(.*?\)", "", conclusion(scores(**aucs), "AUC")) == sentence


def test_every_pair_is_compared_once():
    rows = pairs_table(scores(a=0.89, b=0.9, c=0.7), "AUC").rows
    assert [(first, second, shown) for first, second, _, shown in rows] == [
        ("b", "a", "no"),
        ("b", "c", "yes"),
        ("a", "c", "yes"),
    ]


def test_the_end_of_an_interval_keeps_its_side_of_zero():
    assert spell(Estimate(0.01, -0.00031, 0.02)) == "0.010 (-0.0003 to 0.020)"
    assert spell(Estimate(0.0002, 0.000004, 0.0005)) == "0.0002 (4e-06 to 0.001)"
    assert spell(Estimate(14400.0, 0.0, 28966.551)) == "14,400 (0 to 28,967)"
    assert spell(Estimate(0.0, -1e-17, 0.0)) == "0.000 (0 to 0)"


@pytest.fixture(scope="module")
def crowded():
    """Three classes, twelve methods and long names: far wider than a page."""
    rng = np.random.default_rng(0)
    y = np.arange(90) % 3
    columns = {LONG_INPUT: y + rng.normal(size=90), "noise": rng.normal(size=90)}
    data, split = outer_split(Dataset.of(batch_of(None, **columns, y=y)), 2, 0)
    compared = cross_validate(data, split, [MethodSpec("naive-bayes")], explained=["naive-bayes"])
    result = compared.results["naive-bayes"]
    others = [f"method-{n}" for n in range(10)] + [f"score:{LONG_INPUT}"]
    results = compared.results | dict.fromkeys(others, replace(result, importance=None))
    compared = replace(compared, results=results, data=replace(data, classes=tuple(CLASSES)))
    summary = Summary.of(compared, 0, {LONG_INPUT: (list(CLASSES[:2]), np.arange(90) % 2)})
    return summary, render(summary, Diagnostics(0), PROVENANCE)


@pytest.fixture(scope="module")
def page(crowded, tmp_path_factory):
    program = need(shutil.which("chromium") or shutil.which("chromium-browser"), "Chromium")
    (path := tmp_path_factory.mktemp("report") / "report.html").write_text(crowded[1], "utf-8")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=["--disable-quic"])
        page = browser.new_page(viewport={"width": PRINTED_WIDTH, "height": 1000})
        page.goto(path.as_uri())
        yield page
        browser.close()


def test_three_classes_have_labelled_means_and_no_empty_column(crowded):
    summary, html = crowded
    tables = summary.tables()
    assert html.index(summary.conclusion()) < html.index("<table")
    assert tables["results"].header[1:4] == ["mean AUC", "accuracy", "mean sensitivity"]
    for table in tables.values():
        assert all(set(column) != {"-"} for column in zip(*table.cells, strict=True))


def test_a_saved_figure_has_its_title_and_whole_names(page):
    page.emulate_media(media="screen")
    with page.expect_download() as saved:
        page.get_by_label("Save as SVG: Permutation importance").click()
    assert saved.value.suggested_filename == "permutation-importance-naive-bayes.svg"
    texts = ElementTree.parse(saved.value.path()).iterfind(".//{*}text")
    drawn = "".join(text.text for text in texts)
    assert "Permutation importance: naive-bayes" in drawn
    assert LONG_INPUT in drawn


def test_every_column_survives_printing_on_a4(page, crowded):
    page.emulate_media(media="print")
    edges = page.eval_on_selector_all("table", "t => t.map(e => e.getBoundingClientRect().right)")
    assert max(edges) <= PRINTED_WIDTH + 1

    pages = PdfReader(io.BytesIO(page.pdf(prefer_css_page_size=True))).pages
    assert round(pages[0].mediabox.width / 72 * 25.4) == 210
    printed = "".join("".join(sheet.extract_text() for sheet in pages).split())
    printed = unicodedata.normalize("NFKC", printed)  # Parts the ligatures.
    cells = Counter(
        "".join(text.split())
        for table in crowded[0].tables().values()
        for row in [table.header, *table.cells]
        for text in row
    )
    assert [text for text, count in cells.items() if printed.count(text) < count] == []


def test_readings_over_time_get_an_alert_curve_and_their_inputs_missing_cells():
    rows = np.arange(1200)
    ill = (rows % 150 >= 120).astype(int)
    pulse = 70 + 15 * ill + np.random.default_rng(0).normal(0, 5, 1200)
    lab = np.where(rows % 300 < 75, np.nan, rows % 7)
    readings = batch_of("1", subject=rows // 300, time=rows % 300, pulse=pulse, lab=lab, y=ill)
    data, split = outer_split(Dataset.of(readings), 2, 0)
    compared = cross_validate(data, split, [MethodSpec("naive-bayes")])
    summary = Summary.of(compared, 0, alerts=measure_alerts(compared, 0, [readings]))
    assert summary.alerts["naive-bayes"].curve
    html = render(summary, Diagnostics(0), PROVENANCE)
    assert 'alt="Alert curve"' in html
    assert re.search(r"<td>lab</td>\s*<td[^>]*>0.250 .*1 of 2 inputs have missing", html, re.DOTALL)
