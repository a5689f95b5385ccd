"""The API gives what the commands give, and takes and returns data frames."""

import inspect
import json
import re
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest

import wearwire.api as ww
from tests.support import invoke, invoke_json
from wearwire.wire.errors import DataError

HOSTILE = "<script>$x$</script>"
PUBLIC = [getattr(ww, name) for name in dir(ww)]


def steady(result):
    """Without what is timed, and without how it was called."""
    if isinstance(result, list):
        return list(map(steady, result))
    if not isinstance(result, dict):
        return result
    varies = ("seconds", "command", "encode_rows_per_second", "decode_rows_per_second")
    return {key: steady(value) for key, value in result.items() if key not in varies}


def test_inspect_compress_and_evaluate_equal_their_commands(visits, saved):
    file = saved(visits)
    found = ww.inspect(file)
    assert found.to_dict() == invoke_json("inspect", file)
    assert found.to_dict()["subjects"] == 60
    assert f"{found.to_text()}\n" == invoke("inspect", file).stdout
    sizes = ww.compress(file, batch_rows=[16, "all"], codecs="wearwire").to_dict()
    options = ["--batch-rows", 16, "--batch-rows", "all", "--codec", "wearwire"]
    assert steady(sizes) == steady(invoke_json("compress", file, *options))
    result = ww.evaluate(file, ["decision-tree"], folds=2).to_dict()
    printed = invoke_json("evaluate", file, "--method", "decision-tree", "--folds", 2)
    assert steady(result) == steady(printed)
    assert (result["split"], result["methods"]["decision-tree"]["auc"] < 0.7) == ("subject", True)


def test_train_and_predict_equal_their_commands(clinic, saved, tmp_path):
    file, path, out = saved(clinic), tmp_path / "model", tmp_path / "risks.csv"
    options = ["--missing", "glucose=0", "--method", "logistic"]
    printed = invoke_json("train", file, "--out", path, *options)
    scored = invoke_json("predict", path, file, "--out", out)
    written = pd.read_csv(out)
    model = ww.train(ww.load(clinic, missing={"glucose": 0}), "logistic")
    model.save(path)
    assert steady(model.to_dict()) == steady(printed)
    assert model.score(file, out=out).to_dict() == scored
    assert ww.load_model(path).predict(clinic)["risk"].tolist() == written["risk"].tolist()


def test_a_frame_comes_back_in_its_library_and_order_with_its_index(clinic):
    model = ww.train(clinic, "naive-bayes", missing={"glucose": 0})
    risks = model.predict(clinic)["risk"]
    some = clinic.drop(columns="sick").iloc[[30, 7, 101]]
    pd.testing.assert_series_equal(model.predict(some)["risk"], risks[some.index])
    high = model.predict(clinic, where="glucose > 150")
    assert high.index.tolist() == clinic.index[clinic["glucose"] > 150].tolist()
    polars = pl.DataFrame(clinic.to_dict("list"))
    assert model.predict(polars)["risk"].to_list() == risks.tolist()
    for result in (ww.load(polars), ww.inspect(polars), ww.compress(polars, batch_rows=64)):
        assert isinstance(result.to_frame(), pl.DataFrame)
        assert isinstance(result.to_frame("pandas"), pd.DataFrame)


def test_loaded_data_takes_further_options_and_a_spec(clinic, tmp_path):
    (spec := tmp_path / "spec.toml").write_text("positive = 0\nwindow = 4")
    data = ww.load(ww.load(clinic, drop="smoker"), spec=spec, window=np.int64(2))
    assert (data.options.drop, data.options.window) == (("smoker",), 2)
    assert data.table.schema.positive == "0"
    assert ww.load(data, no_label=True).table.schema.positive is None


def test_a_notebook_gets_tables_and_figures_in_which_users_text_stays_text(clinic, tmp_path):
    frame = clinic.rename(columns={"glucose": HOSTILE})
    frame["sick"] = np.where(frame["sick"], HOSTILE, "well")
    data = ww.load(frame, positive=HOSTILE)
    model, result = ww.train(data, "naive-bayes"), ww.evaluate(data, "naive-bayes", folds=2)
    sizes = ww.compress(data, batch_rows=64, codecs="csv")
    shown = [own._repr_html_() for own in (data, model, result, sizes, model.score(data))]
    assert all("<table>" in page and "<script" not in page for page in shown)
    assert ["&lt;script&gt;" in page for page in shown[:3]] == [True] * 3
    assert [page.count("<img") for page in shown[2:4]] == [4, 1]
    assert result.to_frame().set_index("method").loc["majority", "auc"] == pytest.approx(0.5, 0.05)
    json.dumps(result.to_dict(), allow_nan=False)
    result.report(page := tmp_path / "report.html")
    assert "Permutation importance" in page.read_text()
    sizes.report(page)
    assert "<img" in page.read_text()


@pytest.mark.parametrize(
    ("function", "options", "message"),
    [
        (ww.load, {"lable": "sick"}, "'lable' is not a data option"),
        (ww.load, {"stride": 2}, "--stride is stride=, --window is window="),
        (ww.train, {"method": "magic"}, "no method is named 'magic'"),
        (ww.train, {"method": "logistic", "settings": {"D": 1}}, "--set is settings="),
        (ww.train, {"budget": 2.5}, "--budget is a whole number from 1"),
        (ww.evaluate, {"methods": ["magic"]}, "no method is named 'magic'"),
        (ww.evaluate, {"folds": 1}, "--folds is folds="),
        (ww.evaluate, {"label_delay": 3}, "--label-delay is label_delay="),
        (ww.compress, {"batch_rows": [0]}, "a number of rows"),
        (ww.simulate, {"loss": 2}, "--loss is loss="),
        (ww.simulate, {"method": "magic"}, "no method is named 'magic'"),
    ],
)
def test_a_bad_option_is_named_as_python_spells_it(clinic, function, options, message):
    with pytest.raises(DataError, match=message):
        function(clinic, **options)


def test_a_missed_requirement_raises_and_saves_nothing(clinic, tmp_path):
    with pytest.raises(ww.RequirementMissed, match="auc>=1") as missed:
        ww.train(clinic, "naive-bayes", require="auc>=1", tries=1, out=tmp_path / "model")
    assert missed.value.model.to_dict()["accepted"] is False
    assert not (tmp_path / "model").exists()


def test_the_import_is_cheap_and_the_edge_install_suffices(clinic, saved, tmp_path):
    ww.train(clinic, "logistic", out=tmp_path / "model")
    program = f"""
import sys
import wearwire.api as ww
assert "numpy" not in sys.modules
cloud = "sklearn scipy torch joblib sqlalchemy jinja2 pandas matplotlib"
sys.modules.update(dict.fromkeys(cloud.split()))
data = ww.load({saved(clinic)!r})
ww.inspect(data)._repr_html_(), ww.compress(data, batch_rows=64)._repr_html_()
print(len(ww.load_model("model").score(data).answers))
ww.train(data)
"""
    command = [sys.executable, "-c", program]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout == "200\n", done.stderr
    assert re.search(r'train needs the cloud extra .*: pip install ".\[cloud]"', done.stderr)


@pytest.mark.parametrize(
    "function", [*filter(inspect.isfunction, PUBLIC)], ids=lambda f: f.__name__
)
def test_every_parameter_is_documented(function):
    assert [
        p for p in inspect.signature(function).parameters if f"{p}:" not in function.__doc__
    ] == []
