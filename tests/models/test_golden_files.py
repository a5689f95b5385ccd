import json
import pickle
import subprocess
import sys

import numpy as np
import pytest

from tests.models.golden import FOLDER, NEWEST, probe
from wearwire.inference.elm import activations
from wearwire.inference.serialization import TYPES
from wearwire.models import model_file
from wearwire.models.methods import METHODS
from wearwire.models.online.feature_map import FeatureMap

FILES = sorted(FOLDER.rglob("*.safetensors"))


@pytest.mark.parametrize("path", FILES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_file_from_an_earlier_release_gives_the_same_risks(path):
    proba = model_file.load(path).score_rows(probe())
    expected = json.loads(path.with_suffix(".json").read_text())
    np.testing.assert_allclose(proba[~np.isnan(proba[:, 0])][:8], expected, atol=1e-4)


def test_every_method_and_every_tag_has_a_file():
    newest = list(NEWEST.glob("*.safetensors"))
    assert {path.stem for path in newest} >= set(METHODS)
    saved = b"".join(path.read_bytes() for path in newest)
    assert [tag for tag in TYPES if f'[\\"{tag}\\", {{'.encode() not in saved] == []


SCORE_IN_THE_BASE_INSTALL = """
import pickle, sys

class BaseInstall:
    def find_spec(name, path, target=None):
        base = {"wearwire", "numpy", "safetensors", "threadpoolctl", *sys.stdlib_module_names}
        if name.partition(".")[0] not in base:
            raise ModuleNotFoundError(name)

sys.meta_path.insert(0, BaseInstall)
from wearwire.inference import model_file, serialization
batch, scores = pickle.load(sys.stdin.buffer), []
for path in sys.argv[1:]:
    saved_again = model_file.loads(serialization.dump(model_file.load(path)))
    scores.append(saved_again.score_rows(batch))
pickle.dump(scores, sys.stdout.buffer)
"""


def test_every_file_scores_the_same_with_no_scikit_learn_scipy_or_torch():
    command = [sys.executable, "-c", SCORE_IN_THE_BASE_INSTALL, *FILES]
    scores = pickle.loads(subprocess.check_output(command, input=pickle.dumps(probe())))
    for path, proba in zip(FILES, scores, strict=True):
        np.testing.assert_allclose(proba, model_file.load(path).score_rows(probe()), atol=1e-12)


@pytest.mark.parametrize("kind", ["os-elm", "deep-os-elm"])
def test_an_online_feature_map_of_version_1_gives_the_same_units(kind):
    path = FOLDER / "version1_settings" / f"{kind}.map"
    old = FeatureMap.loads(path.read_bytes())
    for each in (old, FeatureMap.loads(old.dumps())):
        H = activations(each.prepare(each.inputs.examples(probe()).X), each.layers)
        expected = json.loads(path.with_suffix(".map.json").read_text())
        np.testing.assert_allclose(H.sum(axis=1), expected, atol=1e-6)
