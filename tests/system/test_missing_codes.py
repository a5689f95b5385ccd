import numpy as np

from tests.support import invoke_json
from tests.worker.rig import Rig, vitals
from wearwire.models import model_file
from wearwire.store import versions
from wearwire.tables import DataOptions, open_table, write_table
from wearwire.worker.trainer import retrain


def test_a_worker_takes_trainings_missing_codes_as_predict_does(tmp_path):
    sent = vitals(400)
    sent["pulse"][::5] = 999
    data, model, out = tmp_path / "vitals.csv", tmp_path / "model", tmp_path / "risks.csv"
    write_table(data, [sent])
    invoke_json("train", data, "--method", "logistic", "--missing", "PULSE=999", "--out", model)
    invoke_json("predict", model, data, "--out", out)
    rig = Rig(f"sqlite:///{tmp_path / 'store.db'}", model=model)
    with rig.store:
        rig.send([sent])
        served = rig.table("predictions")["batch_risk"]
        assert rig.table("readings")["pulse"][0] == 999
        rig.send([sent], first=1)
        version = retrain(rig.store, 1, "schedule", "logistic", None, 0)
        with rig.store.read() as db:
            assert model_file.loads(versions.file(db, version)).inputs.missing == (("pulse", 999),)
    np.testing.assert_allclose(served, open_table(out, DataOptions(no_label=True)).read()["risk"])
    assert served[::5].max() < 0.5
