import numpy as np

from tests.worker.rig import vitals
from wearwire.models.dataset import Dataset
from wearwire.models.online import FeatureMap, Sums
from wearwire.models.online.online_elm import OnlineELM


def test_rows_learned_a_few_at_a_time_give_the_risks_of_one_solution():
    data = Dataset.of(vitals(120))
    feature_map, y = FeatureMap.fit(data.inputs, data.X), np.where(np.arange(120) % 7, data.y, -1)
    stepped, start = OnlineELM(feature_map, data.classes, Sums()), 0
    H = stepped.hidden(data.X)[1]
    for size in (1, 1, 1, 3, 1, 40, 1, 2, 8, 1, 1, 60):
        part = slice(start, start := start + size)
        stepped.add(H[part], y[part])
        if size == 8:
            stepped.add(H[1:2], y[1:2], sign=-1)
            y[1] = -1
        solved = OnlineELM(feature_map, data.classes, Sums())
        solved.add(H[:start], y[:start])
        np.testing.assert_allclose(stepped.proba(H), solved.proba(H), atol=1e-9)
