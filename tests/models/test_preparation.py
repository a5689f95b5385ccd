import numpy as np
import pytest
from scipy import signal

from tests.models.samples import batch_of
from wearwire.features.inputs import Inputs
from wearwire.features.windows import LEVELS, band_starts, summarize
from wearwire.models.inputs import MAX_ONE_HOT, fit_encoding, fit_scaling

pytestmark = pytest.mark.filterwarnings("error")
rng = np.random.default_rng(0)


def fitted(batch, fit=fit_scaling, window=None):
    inputs = Inputs.of(batch, window)
    X = inputs.examples(batch).X
    return fit(inputs, X), X


def test_a_spike_in_training_does_not_flatten_the_other_rows():
    x = rng.normal(4000, 10, 500)
    x[:4] = [4e5, -1e308, 1e308, np.inf]
    prepare, X = fitted(batch_of(x=x))
    scaled = prepare(X)[:, 0]
    assert scaled[4:].std() == pytest.approx(1, abs=0.15)
    assert np.abs(scaled).max() < 10


def test_squashing_keeps_the_order():
    prepare, _ = fitted(batch_of(x=rng.normal(size=200)))
    assert (np.diff(prepare(np.linspace(-40, 40, 999)[:, None])[:, 0]) > 0).all()


@pytest.mark.parametrize("window", [None, 1, 2, 5])
def test_awkward_columns_give_finite_numbers(window):
    batch = batch_of(
        empty=[None] * 20,
        constant=[7] * 20,
        huge=[1e308, -1e308] * 10,
        tiny=[5e-324, 0] * 10,
        patchy=[None] * 19 + [1],
        word=["a", None] * 10,
    )
    prepare, X = fitted(batch, window=window)
    kept = X.copy()
    for examples in (X, np.full_like(X, np.nan), np.full_like(X, 1e30), X[:0]):
        scaled = prepare(examples)
        assert scaled.shape == (len(examples), prepare(X).shape[1])
        assert np.isfinite(scaled).all()
    np.testing.assert_array_equal(X, kept)


def test_a_rare_yes_stays_one_unit_from_no_beside_a_code_for_unknown():
    prepare, _ = fitted(batch_of(asthma=[2] * 90 + [1] * 8 + [98] * 2))
    assert prepare(np.array([[2.0], [1.0]])).tolist() == [[0], [-1]]


def test_only_common_categories_get_a_column():
    words = [f"w{i}" for i in range(3000)] + ["usual"] * 50
    encode, X = fitted(batch_of(word=words, x=[None] * 3050), fit_encoding)
    encoded = encode(X)
    assert encoded.shape[1] == 1 + MAX_ONE_HOT
    assert np.isnan(encoded[:, 0]).all()
    assert encoded[-1, 1:].sum() == 1
    assert encoded[2999, 1:].sum() == 0


def test_window_features_match_scipy():
    windows = rng.normal(5, 2, (3, 64, 2))
    features = summarize(windows)
    x = windows[1, :, 1]
    taper = signal.get_window("hann", 66, fftbins=False)[1:-1]
    power = signal.periodogram(x, window=taper, return_onesided=False)[1][:33]
    bands = np.array([band.sum() for band in np.split(power, band_starts(64))[1:]])
    assert features[1, 1, :4] == pytest.approx([x.mean(), x.min(), x.max(), x[-1]])
    assert np.exp(features[1, 1, len(LEVELS)]) == pytest.approx(x.var())
    shares = np.exp(features[1, 1, len(LEVELS) + 1 :])
    assert shares / shares.sum() == pytest.approx(bands / bands.sum())


def test_a_missing_cell_does_not_spoil_its_window():
    windows = np.array([[[1.0], [np.nan], [3.0], [2.0]]])
    assert np.array_equal(summarize(windows), summarize(np.nan_to_num(windows, nan=2.0)))
