from dataclasses import replace

import numpy as np
import pytest

from tests.models.samples import QUICK, batch_of, patients, tremors
from tests.support import real_data
from wearwire.evaluation.cross_validation import MethodSpec, cross_validate, outer_split
from wearwire.evaluation.diagnostics import diagnose
from wearwire.evaluation.metrics import measure
from wearwire.evaluation.papers.claims import PAPERS
from wearwire.models.dataset import Dataset, by_subject
from wearwire.models.methods import METHODS
from wearwire.tables import open_table
from wearwire.wire.errors import DataError


def pure_noise():
    rng = np.random.default_rng(0)
    features = {f"x{i}": rng.normal(size=600) for i in range(8)}
    return Dataset.of(batch_of(**features, y=rng.permutation(np.arange(600) % 10 == 0)))


def run(data, spec, folds=3, **options):
    comparison = cross_validate(*outer_split(data, folds, 0), [spec], **options)
    return comparison.results[spec.method]


@pytest.mark.parametrize("method", METHODS)
def test_no_method_finds_anything_in_noise(method):
    result = run(pure_noise(), MethodSpec(method, 2, QUICK.get(method, {})), folds=2)
    # With 60 positives, chance alone moves an AUC by 0.04.
    assert result.predictions.auc() == pytest.approx(0.5, abs=0.12)


def test_smote_before_the_split_finds_plenty_in_noise():
    spec = MethodSpec("random-forest", settings=QUICK["random-forest"])
    leaky = PAPERS["bfo-cnn-gru"].protocol.score(pure_noise(), spec, 0, smote_first=True)
    assert leaky["test"]["auc"] > 0.9


def test_a_test_row_has_no_say_in_its_own_folds_model():
    data, split = outer_split(patients(), 2, 0)
    test, X, y = split.folds[0][1], data.X.copy(), data.y.copy()
    X[test[1:], :3], y[test] = 1e4, 1 - y[test]
    before, after = (
        cross_validate(d, split, [MethodSpec("logistic")]).results["logistic"]
        for d in (data, replace(data, X=X, y=y))
    )
    assert np.array_equal(before.predictions.proba[test[0]], after.predictions.proba[test[0]])
    assert before.thresholds[0] == after.thresholds[0]
    assert before.thresholds[1] != after.thresholds[1]


def test_a_sensitivity_moves_the_threshold():
    usual, keen = (
        measure(
            run(patients(400, strength=0.6), MethodSpec("naive-bayes", sensitivity=s)).predictions
        )
        for s in (None, 0.97)
    )
    assert usual["sensitivity"] < 0.9 < keen["sensitivity"]


def test_folds_in_other_processes_give_the_same_answers():
    one, two = (run(patients(), MethodSpec("naive-bayes"), jobs=jobs) for jobs in (None, 2))
    assert np.array_equal(one.predictions.proba, two.predictions.proba)


def test_a_sample_keeps_the_whole_tables_rule():
    data, split = outer_split(Dataset.of(tremors()), 4, 0, sample=200)
    assert (len(data), split.kind) == (200, "subject")
    assert "200 of the 1,920" in data.notes[-1]
    assert all(not set(data.subjects[a]) & set(data.subjects[b]) for a, b in split.folds)


def test_subjects_that_cannot_be_held_out_are_refused_and_not_mixed():
    side = np.arange(40) // 20
    data = Dataset.of(batch_of(x=np.arange(40), subject=side, y=side))
    with pytest.raises(DataError, match="no subject can be held out"):
        outer_split(data, 5, 0)


@pytest.mark.parametrize(
    ("column", "visits", "kind"),
    [("patient_id", 3, "subject"), ("patient_id", 1, "stratified"), ("diet_id", 3, "stratified")],
)
def test_a_repeating_patient_id_is_the_subject_unasked(tmp_path, column, visits, kind):
    rng = np.random.default_rng(0)
    who = rng.permutation(60) // visits
    rows = [f"{column},x,label", *(f"p{p},{rng.normal():.4f},{rng.integers(2)}" for p in who)]
    (tmp_path / "visits.csv").write_text("\n".join(rows))
    batch = open_table(tmp_path / "visits.csv").read()
    _, split = outer_split(Dataset.of(batch), 5, 0)
    assert split.kind == kind
    if kind == "subject":
        who = by_subject(batch)[column]
        assert all(not set(who[a]) & set(who[b]) for a, b in split.folds)


def test_a_recordings_restarting_row_number_is_no_subject(tmp_path):
    walk = np.random.default_rng(0).normal(size=300).cumsum() + 20 * (np.arange(300) // 25 % 2)
    rows = ["index,x,label", *(f"{i % 100},{x:.4f},{i // 25 % 2}" for i, x in enumerate(walk))]
    (tmp_path / "joined.csv").write_text("\n".join(rows))
    batch = open_table(tmp_path / "joined.csv").read()
    assert outer_split(Dataset.of(batch), 5, 0)[1].kind == "blocks"


def test_importance_finds_the_telling_input_in_rows_and_in_windows():
    falls = run(patients(), MethodSpec("logistic"), explained=["logistic"]).importance.mean(axis=0)
    assert falls[1] > 0.03 > abs(falls[2])
    windows = Dataset.of(tremors(), 32, 16)
    wrist, ankle = run(windows, MethodSpec("logistic"), explained=["logistic"]).importance.mean(
        axis=0
    )
    assert wrist > 0.2 > 0.05 > abs(ankle)


def test_a_search_is_set_beside_random_search_at_its_budget():
    data, split = outer_split(patients(), 2, 0)
    specs = [MethodSpec("sos-kelm", 12)]
    found = diagnose(cross_validate(data, split, specs), split, specs, 0)
    own, random = found.searches["sos-kelm"]
    assert len(own) == len(random) == 12
    assert own != random
    assert [rows for rows, _ in found.learning["sos-kelm"]] == [10, 26, 50, 100]


def test_a_flexible_model_gains_nothing_from_the_order_of_the_eeg():
    data = Dataset.of(open_table(real_data("eeg_eye_state.arff")).read())
    spec = MethodSpec("gradient-boosting", settings=QUICK["gradient-boosting"])
    assert run(data, spec).predictions.auc() < 0.65
    assert PAPERS["ensvm"].protocol.score(data, spec, 0)["test"]["auc"] > 0.8
