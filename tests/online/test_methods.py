import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from tests.online.streams import CLASSES, numbers, stream
from tests.support import real_data
from wearwire.models import model_file
from wearwire.models.dataset import Dataset
from wearwire.models.online import play
from wearwire.models.splits import holdout
from wearwire.models.training import train
from wearwire.tables import DataOptions, open_table
from wearwire.wire.errors import DataError


def dataset(X, y):
    return Dataset(numbers(X.shape[1]), X, y, CLASSES, 1, np.arange(len(y)), None, None)


@pytest.mark.parametrize("method", ["os-elm", "deep-os-elm"])
def test_a_tuned_model_copes_with_gaps_and_spikes_and_reloads(method):
    X, y = stream(1500)
    X[::9, 0], X[5, 1] = np.nan, 1e9
    model = train(dataset(X[:600], y[:600]), method, budget=5)
    proba = model_file.loads(model_file.dumps(model)).predict_proba(X[600:])
    assert len(model.history) == 5
    assert roc_auc_score(y[600:], proba[:, 1]) > 0.78
    np.testing.assert_array_equal(proba, model.predict_proba(X[600:]))


def test_the_deep_method_imputes_the_mean_and_takes_the_paper_s_options():
    X, y = stream(200)
    X[:, 0] = X[:, 0] > 0.5
    settings = {"epochs": 2, "n_hidden": [16, 8], "class_weight": "balanced", "forgetting": 0.999}
    model = train(dataset(X, y), "deep-os-elm", budget=2, settings=settings)
    gap, mean, median = model.predict_proba(
        np.column_stack([[np.nan, X[:, 0].mean(), 0], np.zeros((3, 5))])
    )
    np.testing.assert_allclose(gap, mean)
    assert not np.allclose(gap, median)
    with pytest.raises(DataError, match="forgetting"):
        train(dataset(X, y), "deep-os-elm", settings={"forgetting": 2})


def test_the_deep_method_is_near_logistic_regression_on_israel():
    where = "corona_result <> 'other' AND test_date < '2020-04-01'"
    options = DataOptions(label="corona_result", time="test_date", where=where)
    data = Dataset.of(open_table(real_data("israel_symptoms.csv.gz"), options).read())
    ((earlier, later),) = holdout(data, 0.3, 0).folds
    deep, logistic = (
        roc_auc_score(
            data.y[later], train(data.take(earlier), method, 4).predict_proba(data.X[later])[:, 1]
        )
        for method in ("deep-os-elm", "logistic")
    )
    assert deep > logistic - 0.02


def test_the_eeg_does_not_drift_again_and_again():
    data = Dataset.of(open_table(real_data("eeg_eye_state.arff")).read())
    assert len(play(data.inputs, data.X, data.y, data.classes, data.positive).drifts) <= 2
