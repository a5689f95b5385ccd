"""A constant scores 0.5 under every split, and noise about 0.5 however it is laid out."""

import numpy as np
import pandas as pd
import pytest
from imblearn.over_sampling import SMOTE

import wearwire.api as ww
from tests.models.samples import QUICK, batch_of, patients
from wearwire.evaluation.bootstrap import Bootstrap
from wearwire.evaluation.cross_validation import MethodSpec, cross_validate, outer_split
from wearwire.evaluation.figures import GRID, mean_precision, mean_roc
from wearwire.evaluation.metrics import Predictions
from wearwire.evaluation.stream import run_stream
from wearwire.evaluation.summary import Summary
from wearwire.models.dataset import Dataset
from wearwire.wire.errors import DataError

ROWS = np.arange(600)


def uneven(layout, classes):
    """Stretches of one class and stretches of several, so that folds differ in their class mix."""
    rng = np.random.default_rng(0)
    y = np.where((ROWS > 200) & (ROWS < 480), 0, rng.integers(classes, size=600))
    columns = {
        "subject": {"subject": ROWS // 120},
        "time": {"time": ROWS},
        "blocks": {name: rng.normal(size=600).cumsum() for name in "ab"},
    }[layout]
    noise = rng.normal(size=600)
    return Dataset.of(batch_of("1" if classes == 2 else None, x=noise, y=y, **columns))


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("layout", ["subject", "time", "blocks", "stream"])
def test_a_constant_scores_one_half(layout, classes):
    if layout == "stream":
        comparison = run_stream(uneven("time", classes), [MethodSpec("os-elm")])
    else:
        data, split = outer_split(uneven(layout, classes), 5, 0)
        assert any(not np.ptp(data.y[test]) for _, test in split.folds)
        comparison = cross_validate(
            data, split, [MethodSpec("naive-bayes"), MethodSpec("majority")]
        )
    result = Summary.of(comparison, 0).to_dict()
    method, *_, majority = result["methods"].values()
    assert result["split"] == layout
    assert [majority["auc"], *majority["intervals"]["auc"]] == pytest.approx([0.5] * 3)
    difference = method["auc_minus"]["majority"]
    assert [difference[end] + 0.5 for end in ("value", "low", "high")] == pytest.approx(
        [method["auc"], *method["intervals"]["auc"]]
    )
    assert [own["auc"] for own in majority["by_class"].values()] == pytest.approx(
        [0.5] * 3 if classes == 3 else []
    )


def test_a_split_whose_every_part_holds_one_class_is_not_used():
    y = np.r_[np.arange(200) % 2, np.repeat([0, 1], 200)]
    data, split = outer_split(Dataset.of(batch_of(x=np.sin(ROWS**2), time=ROWS, y=y)), 2, 0)
    assert any(np.ptp(data.y[test]) for _, test in split.folds)


def noise(layout):
    rng = np.random.default_rng(1)
    frame = pd.DataFrame(rng.normal(size=(600, 6)).round(3), columns=list("abcdef"))
    if layout == "people":
        who = rng.permutation(ROWS // 4)
        frame += 2 * rng.normal(size=(150, 6))[who]
        return frame.assign(xk=who + 5000, ill=who % 2)
    if layout == "people in no column":
        return (frame + rng.normal(size=(75, 6))[ROWS // 8]).assign(
            ill=rng.random(75)[ROWS // 8] > 0.5
        )
    if layout == "people in three columns":
        who = rng.permutation(ROWS // 3)
        fixed = {"age": (20, 85), "sex": (0, 2), "height": (150, 190), "ill": (0, 2)}
        return frame.assign(**{name: rng.integers(*ends, 200)[who] for name, ends in fixed.items()})
    if layout in ("jittered", "much jittered"):
        jitter = 0.05 if layout == "jittered" else 0.3
        copies = frame.assign(ill=ROWS % 2).iloc[rng.permutation(np.tile(ROWS[:300], 3))]
        return copies + rng.normal(0, jitter, copies.shape).round(3) * (copies.columns != "ill")
    if layout == "oversampled":
        X, ill = SMOTE(random_state=0).fit_resample(frame, (ROWS % 4 == 0).astype(int))
        return X.round(3).assign(ill=ill).sample(frac=1, random_state=0)
    if layout == "numbered":
        return frame.assign(xk=rng.integers(1, 5, 600).cumsum(), ill=ROWS // 337)
    if layout == "copied":
        return frame.assign(ill=ROWS % 2).iloc[rng.permutation(np.tile(ROWS[:300], 3))]
    return frame.assign(ill=ROWS // {"sorted": 337, "runs": 50}[layout] % 2)


@pytest.mark.parametrize(
    "layout",
    [
        *("sorted", "numbered", "runs", "copied", "jittered", "much jittered", "oversampled"),
        *("people", "people in no column", "people in three columns"),
    ],
)
def test_noise_scores_about_one_half(layout):
    forest = MethodSpec("random-forest", settings=QUICK["random-forest"])
    data, split = outer_split(Dataset.of(ww.load(noise(layout)).labelled()), 3, 0)
    for result in cross_validate(data, split, [MethodSpec("logistic"), forest]).results.values():
        assert result.predictions.auc() == pytest.approx(0.5, abs=0.1)
    model = ww.train(noise(layout), forest.method, settings=forest.settings, require="auc>=0")
    assert model.training["held_out_auc"] == pytest.approx(0.5, abs=0.17)


@pytest.mark.parametrize("layout", ["sorted", "runs", "copied", "jittered", "oversampled"])
def test_a_stream_of_noise_scores_about_one_half(layout):
    result = ww.evaluate(noise(layout), stream=True).to_dict()
    assert result["methods"]["os-elm"]["auc"] == pytest.approx(0.5, abs=0.12)


@pytest.mark.parametrize(("drift", "stretches"), [("walk", 2), ("trend", 2), ("walk", 6)])
def test_a_few_stretches_under_a_drift_have_no_figure(drift, stretches):
    frame = noise("sorted").assign(ill=ROWS * stretches // 600 % 2)
    inputs = frame.columns[:-1]
    frame[inputs] = (
        frame[inputs].cumsum() if drift == "walk" else frame[inputs].add(ROWS / 300, axis=0)
    )
    for refused in (
        lambda: ww.evaluate(frame, "logistic"),
        lambda: ww.evaluate(frame, stream=True),
        lambda: ww.train(frame, "logistic", require="auc>=0.6"),
    ):
        with pytest.raises(DataError, match="slow drift"):
            refused()
    assert "unproven" in ww.train(frame, "naive-bayes").notes[-1]


def test_a_drift_that_ranks_the_last_stretches_rightly_meets_no_requirement():
    walk = np.random.default_rng(5).normal(size=(600, 4)).cumsum(axis=0)
    frame = pd.DataFrame(walk).add_prefix("x").assign(ill=ROWS // 40 % 2)
    with pytest.raises(ww.RequirementMissed):
        ww.train(frame, "logistic", budget=1, require="auc>=0.7", tries=1)


def test_the_curves_and_the_intervals_agree_with_figures_taken_within_folds():
    rng = np.random.default_rng(0)
    folds = np.arange(3000) // 1000
    truth = rng.random(3000) < np.array([0.1, 0.5, 0.8])[folds]
    risk = 1 / (1 + np.exp(2 * folds - rng.normal(size=3000) - truth))
    y = truth.astype(np.intp)
    predictions = Predictions(y, np.column_stack([1 - risk, risk]), y, 1, folds)
    scores, parts = Bootstrap(np.arange(3000), 0).score(predictions), predictions.fold_rows()
    assert scores["auc"].low < 0.76 < scores["auc"].high < scores["auc"].low + 0.06
    for name, curve in (("auc", mean_roc), ("average_precision", mean_precision)):
        area = np.trapezoid(curve(truth, risk, parts), GRID)
        assert area == pytest.approx(scores[name].value, abs=0.003)


def test_each_of_three_classes_has_its_own_measures():
    data, split = outer_split(patients(300, classes=3), 3, 0)
    summary = Summary.of(cross_validate(data, split, [MethodSpec("logistic")]), 0)
    result = summary.to_dict()["methods"]["logistic"]
    confusion = result["confusion"]
    for code, own in enumerate(result["by_class"].values()):
        assert own["sensitivity"] == confusion[code, code] / confusion[code].sum()
        assert own["precision"] == confusion[code, code] / confusion[:, code].sum()
        assert own["intervals"]["auc"][0] < own["auc"] < own["intervals"]["auc"][1]
    assert np.mean([own["auc"] for own in result["by_class"].values()]) == result["auc"]
    assert [row[:3] for row in summary.tables()["by_class"].rows] == [
        [name, 100, "logistic"] for name in "012"
    ]


def test_intervals_over_four_subjects_still_cover_the_truth():
    rng, who = np.random.default_rng(0), np.arange(400) // 100
    y, covered = np.arange(400) % 2, 0
    for seed in range(60):
        # Each subject's risks lean their own way, and over all subjects they say nothing.
        risk = 1 / (1 + np.exp(-rng.normal(size=400) - 0.6 * rng.normal(size=4)[who] * y))
        predictions = Predictions(y, np.column_stack([1 - risk, risk]), y, 1, who)
        _, low, high = Bootstrap(who, seed).score(predictions)["auc"]
        covered += low <= 0.5 <= high
    assert covered >= 52
