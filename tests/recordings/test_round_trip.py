"""From records, through a broker and a worker, to the exports."""

import numpy as np
import pandas as pd
import wfdb

import wearwire.api as ww
from tests.dashboard.sites import track, view
from tests.recordings.made import write_ecg
from tests.support import invoke_json
from wearwire.store.database import Store


def test_what_arrived_is_each_sample_and_the_worker_scores_as_predict_does(tmp_path):
    beats = {name: write_ecg(tmp_path / "db", name, 40, seed=int(name)) for name in "1234"}
    data = ww.load(tmp_path / "db", positive="V", window="0.5s")
    model = ww.train(data, "naive-bayes")
    assert ww.simulate(data, model, folder=tmp_path).to_dict()["devices"] == 4

    def export(what, name):
        db = f"sqlite:///{tmp_path / 'wearwire.db'}"
        return invoke_json("export", what, "--db", db, "--out", tmp_path / name)

    assert export("readings", "all.csv")["channels"] == {"MLII": {"unit": "mV", "rate": 200}}
    assert len(export("readings", "out.hea")["files"]) == 4
    readings = pd.read_csv(tmp_path / "all.csv", float_precision="round_trip")
    for name, codes in beats.items():
        signal = wfdb.rdrecord(tmp_path / "db" / name).p_signal
        own = readings[readings["device"] == int(name)]
        assert np.array_equal(own[["time", "MLII"]], np.c_[np.arange(len(signal)) / 200, signal])
        assert np.array_equal(wfdb.rdrecord(tmp_path / f"out_{name}").p_signal, signal)
        marks = wfdb.rdann(str(tmp_path / f"out_{name}"), "atr")
        assert dict(zip(marks.sample.tolist(), marks.symbol, strict=True)) == codes

    with Store(f"sqlite:///{tmp_path / 'wearwire.db'}") as store:
        drawn = track(view(store, 1), "signal", "MLII")
    assert (drawn["unit"], drawn["rate"]) == ("mV", 200)

    export("predictions", "served.csv")
    served = pd.read_csv(tmp_path / "served.csv").sort_values(["subject", "time"])
    scored = model.score(tmp_path / "db")
    predicted = scored.to_frame()
    assert not any("positive" in note for note in scored.notes)
    assert len(served) == len(predicted) > 150
    assert np.allclose(served["batch_risk"], predicted["risk"], atol=1e-4)
