import numpy as np

from tests.worker.rig import vitals
from wearwire.models.dataset import Dataset
from wearwire.models.online import FeatureMap, Sums
from wearwire.models.online.online_elm import OnlineELM


def test_the_read_out_lags_by_few_labels_and_never_after_a_correction():
    data = Dataset.of(vitals(660))
    feature_map = FeatureMap.fit(data.inputs, data.X)
    stepped, solved = (OnlineELM(feature_map, data.classes, Sums()) for _ in range(2))
    H = stepped.hidden(data.X)[1]
    for elm in (stepped, solved):
        elm.add(H[:640], data.y[:640])
    for row in range(640, 660):
        np.testing.assert_array_equal(stepped.proba(H), solved.proba(H))
        stepped.add(H[row : row + 1], data.y[row : row + 1])
    solved.add(H[640:], data.y[640:])
    np.testing.assert_allclose(stepped.proba(H), solved.proba(H), atol=1e-9)
    stepped.learn(data.X[:1], data.y[:1], sign=-1)
    solved = OnlineELM(feature_map, data.classes, Sums())
    solved.add(H[1:], data.y[1:])
    np.testing.assert_allclose(stepped.proba(H), solved.proba(H), atol=1e-9)
