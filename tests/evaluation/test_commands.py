import base64
import csv
import re
from xml.etree import ElementTree

import numpy as np
import pytest

from tests.support import invoke, invoke_json
from wearwire.cli.reproduce import PAPERS as CHOICES
from wearwire.evaluation import cross_validation
from wearwire.evaluation.metrics import TITLES
from wearwire.evaluation.papers.claims import PAPERS
from wearwire.evaluation.papers.protocols import Protocol
from wearwire.models.methods import BASELINES

HOSTILE = "<script>$\\x$</script>"


@pytest.fixture
def table(tmp_path):
    rng = np.random.default_rng(0)
    ill = rng.random(120) < 0.4
    ward = rng.choice(["east", HOSTILE], 120)
    columns = [rng.normal(size=120) + 2 * ill, rng.integers(20, 90, 120), ward]
    with (path := tmp_path / "patients.csv").open("w", newline="") as file:
        rows = zip(*columns, np.where(ill, HOSTILE, "well"), strict=True)
        csv.writer(file).writerows([[HOSTILE, "age", "ward", "comparison"], *rows])
    return path


def test_evaluate_gives_measures_subgroups_tables_and_a_report(table, tmp_path):
    page, tables = tmp_path / "report.html", tmp_path / "tables"
    method = ["--method", "sos-kelm", "--budget", 3, "--folds", 2]
    result = invoke_json(
        "evaluate",
        table,
        *method,
        "--by",
        "ward",
        "--by",
        "age",
        "--report",
        page,
        "--tables",
        tables,
    )
    assert (result["split"], result["tested"], result["positive"]) == ("stratified", 120, HOSTILE)
    assert list(result["methods"]) == ["sos-kelm", *BASELINES]
    own = result["methods"]["sos-kelm"]
    assert set(TITLES) == set(own["intervals"]) < set(own)
    assert 0.7 < own["intervals"]["auc"][0] < own["auc"] < own["intervals"]["auc"][1]
    assert own["auc_minus"]["majority"]["low"] > 0
    assert result["methods"]["majority"]["sensitivity"] == 0
    assert set(result["subgroups"]["ward"]) == {"east", HOSTILE}
    assert [abs(group["rows"] - 30) < 5 for group in result["subgroups"]["age"].values()] == [
        True
    ] * 4
    assert len(list(tables.iterdir())) == 15

    html = page.read_text()
    assert "<script" not in html
    assert result["data_sha256"] in html
    sources = re.findall(r'(?:src|href)="([^"]*)"', html)
    assert all(source.startswith("data:image/svg+xml") for source in sources)
    assert [title.partition(":")[0] for title in re.findall(r'alt="(.*?)"', html)] == [
        *("ROC", "Precision and recall", "Calibration", "Decision curve"),
        *("Learning curve", "Search", "Permutation importance"),
    ]
    figures = [ElementTree.fromstring(base64.b64decode(s.partition(",")[2])) for s in sources]
    assert HOSTILE in figures[-1].itertext()


def test_a_stream_beside_no_change(table, tmp_path):
    page, pace = tmp_path / "stream.html", ["--label-delay", 5, "--batch-rows", 8]
    result = invoke("evaluate", table, "--stream", *pace, "--report", page)
    assert result.exit_code == 0, result.stderr
    assert "each label comes 5 s later" in result.stdout
    assert all(name in result.stdout for name in ("os-elm", "majority", "no-change"))
    assert "Learning curve" in page.read_text()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--by", "sex"], "--by sex: there is no such column"),
        (["--label-delay", 3], "--label-delay needs --stream"),
        (["--stream", "--folds", 3], "--folds cannot go with --stream"),
        (["--report", "absent/page.html"], "there is no folder absent"),
        (["--where", "comparison = 'well'"], "class"),
    ],
)
def test_bad_options_are_refused_before_any_training(table, options, message):
    result = invoke("evaluate", table, *options)
    assert result.exit_code == 2
    assert message in result.stderr


def test_reproduce_names_each_missing_file(tmp_path):
    assert list(CHOICES) == list(PAPERS)
    result = invoke_json("reproduce", "--data-dir", tmp_path, "--cache", tmp_path / "cache")
    assert (result["papers"], len(result["skipped"])) == ({}, 8)
    assert "archive.ics.uci.edu/dataset/329" in result["skipped"][1]["from"]


def test_reproduce_runs_the_ablation_and_resumes(tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    rows = [f"{rng.normal() + (i < 20):.3f},{rng.normal():.3f},{int(i < 20)}" for i in range(60)]
    head = (
        "@relation r\n@attribute a numeric\n@attribute b numeric\n@attribute Class {0,1}\n@data\n"
    )
    (tmp_path / "messidor_features.arff").write_text(head + "\n".join(rows))
    command = ["reproduce", "bfo-cnn-gru", "--data-dir", tmp_path, "--cache", tmp_path / "cache"]
    command += ["--folds", 2, "--budget", 1]

    for entry in PAPERS["bfo-cnn-gru"].experiments[1][1][:4]:
        monkeypatch.setitem(entry.spec.settings, "max_steps", 3)
    score = Protocol.score

    def interrupted_at_the_second_model(protocol, data, spec, seed, smote_first):
        if smote_first:
            raise KeyboardInterrupt
        return score(protocol, data, spec, seed, smote_first)

    with monkeypatch.context() as patch:
        patch.setattr(Protocol, "score", interrupted_at_the_second_model)
        assert invoke(*command).exit_code == 130
    result = invoke_json(*command)
    assert result["resumed"] == 2
    lines = result["papers"]["bfo-cnn-gru"]["data"]["Debrecen"]["rows"]
    accuracy = [line for line in lines if line["measure"] == "accuracy"]
    assert [line["claimed"] for line in accuracy] == [0.8758, 0.8936, 0.8905, 0.9542, None]
    assert all(line["paper_protocol"] > 0.5 and line["honest"]["high"] > 0.5 for line in accuracy)
    assert [(row["paper_protocol"], row["honest"]) for row in result["smote"]] == [
        (40, 40),
        (40, 20),
    ]
    assert [row["claimed"] for row in result["lzma"]] == [124, 41]

    monkeypatch.delattr(cross_validation, "train")
    text = invoke(*command, "--tables", tmp_path / "tables").stdout
    assert "LEAKS" in text
    assert "BFO-CNN-GRU-CIH" in (tmp_path / "tables/accuracy.md").read_text()
