import numpy as np
from sklearn.metrics import brier_score_loss

from wearwire.estimators import DeepOSELMClassifier
from wearwire.estimators.deep_os_elm import gradients
from wearwire.estimators.hidden_layers import draw_layers
from wearwire.inference.elm import activations


def test_missing_cells_take_the_initial_batch_s_means():
    X = np.array([[1.0, np.nan, np.nan], [3.0, 4.0, np.nan], [np.inf, 2.0, np.nan]])
    model = DeepOSELMClassifier(random_state=0).fit(X, [0, 1, 0])
    model.partial_fit([[50.0, 50.0, 50.0]], [1])
    gaps, means = model.predict_proba([[np.nan, -np.inf, np.nan], [2.0, 3.0, 0.0]])
    np.testing.assert_allclose(gaps, means)


def test_gradients_match_finite_differences():
    random = np.random.RandomState(0)
    X, targets, weights = random.normal(size=(7, 3)), random.normal(size=(7, 2)), random.rand(7)
    layers, coef = draw_layers(3, (4, 3, 2), random), random.normal(size=(10, 2))

    def error():
        return weights @ np.square(activations(X, layers) @ coef - targets).sum(axis=1) / 2

    for layer, slope in zip(layers, gradients(X, targets, weights, layers, coef), strict=True):
        for cell in np.ndindex(layer.shape):
            before = error()
            layer[cell] += 1e-7
            assert abs((error() - before) / 1e-7 - slope[cell]) < 1e-3
            layer[cell] -= 1e-7


def test_back_propagation_helps_small_layers_and_ends_with_the_initial_batch():
    X = np.random.default_rng(0).normal(size=(3000, 6))
    y = X[:, 0] * X[:, 1] > 0
    errors = []
    for epochs in (0, 20):
        model = DeepOSELMClassifier((16, 8), alpha=1, epochs=epochs, random_state=0)
        layers = [layer.copy() for layer in model.fit(X[:1500], y[:1500]).layers_]
        model.partial_fit(X[1500:2000], y[1500:2000])
        assert all(map(np.array_equal, layers, model.layers_))
        assert model.sums_[:, 0, 0].sum() == 2000
        errors.append(brier_score_loss(y[2000:], model.predict_proba(X[2000:])[:, 1]))
    assert errors[1] < errors[0] / 2
