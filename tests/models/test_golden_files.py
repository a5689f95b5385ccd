import json

import numpy as np
import pytest

from tests.models.golden import FOLDER, probe
from wearwire.models import model_file
from wearwire.models.methods import METHODS

FILES = sorted(FOLDER.glob("*.safetensors"))


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_a_file_from_an_earlier_release_gives_the_same_risks(path):
    proba = model_file.load(path).score_rows(probe())
    expected = json.loads(path.with_suffix(".json").read_text())
    np.testing.assert_allclose(proba[~np.isnan(proba[:, 0])][:8], expected, atol=1e-4)


def test_every_method_has_a_file():
    assert {path.stem for path in FILES} >= set(METHODS)
