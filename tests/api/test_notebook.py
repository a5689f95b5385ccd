"""Habits that notebook users bring from pandas and scikit-learn."""

import numpy as np
import pandas as pd
import pytest

import wearwire.api as ww
from wearwire.wire.errors import DataError


@pytest.fixture(scope="module")
def beds():
    rng = np.random.default_rng(0)
    ill = rng.random(240) < 0.4
    pulse = (rng.normal(70, 8, 240) + 20 * ill).round(1)
    return pd.DataFrame({"owner": np.repeat(np.arange(6), 40), "pulse": pulse, "ill": ill})


def test_windows_break_by_subject_whatever_the_headers_letter_case(beds):
    model = ww.train(beds, "naive-bayes", subject="owner", window=4, stride=1)
    plain, shouted = (model.predict(rows) for rows in (beds, beds.rename(columns=str.upper)))
    np.testing.assert_array_equal(shouted["risk"], plain["risk"])
    assert list(shouted.columns) == ["row", "OWNER", "ILL", "risk", "class"]


def test_a_named_index_is_not_repeated_as_a_column(beds):
    rows = beds[["pulse", "ill"]].rename_axis("id")
    answers = ww.train(rows, "naive-bayes").predict(rows[5:]).reset_index()
    assert answers["id"].tolist() == list(range(5, 240))


def test_a_path_may_begin_with_the_home_folder(beds, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    beds[["pulse", "ill"]].to_csv("~/beds.csv", index=False)
    ww.train("~/beds.csv", "naive-bayes").save("~/model")
    ww.load_model("~/model").score("~/beds.csv", out="~/risks.csv").report("~/page.html")
    assert {path.name for path in tmp_path.iterdir()} >= {"model", "risks.csv", "page.html"}
    with pytest.raises(DataError, match="would overwrite an input"):
        ww.train("~/beds.csv", "naive-bayes", out="~/beds.csv")


def test_labels_in_place_of_the_method_get_a_clear_error(beds):
    with pytest.raises(DataError, match="labels are a column"):
        ww.train(beds, beds["ill"])
