import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

import wearwire.api as ww
from tests.support import invoke_json
from tests.worker.rig import exported
from wearwire.store.database import Store


@pytest.fixture(autouse=True)
def nothing_is_left_behind():
    before = set(psutil.Process().children(recursive=True)), threading.active_count()
    yield
    assert set(psutil.Process().children(recursive=True)) <= before[0]
    assert threading.active_count() <= before[1]


def test_it_equals_the_demo_from_inside_an_event_loop(clinic, saved):
    async def cell():
        return ww.simulate(clinic, method="naive-bayes").to_dict()

    done = asyncio.run(cell())
    printed = invoke_json("demo", saved(clinic), "--once", "--method", "naive-bayes")
    assert done.keys() == printed.keys()
    same = ["sent", "receipted", "readings", "predictions", "frame_bytes", "batch_auc", "finished"]
    assert [done[key] for key in same] == [printed[key] for key in same]
    assert done["predictions"] == 60


def test_a_given_model_serves_all_the_data_off_the_main_thread(clinic, tmp_path):
    model = ww.train(clinic, "naive-bayes", missing={"glucose": 0})
    with ThreadPoolExecutor(1) as pool:
        result = pool.submit(ww.simulate, clinic, model, folder=tmp_path).result()
    assert result.to_frame()[["predictions", "learned"]].values.tolist() == [[200, 200]]
    assert "AUC, served risk" in result._repr_html_()
    with Store(f"sqlite:///{tmp_path / 'wearwire.db'}") as store:
        served = exported(store, "predictions")["batch_risk"]
    assert sorted(served) == pytest.approx(sorted(model.predict(clinic)["risk"]))


def test_each_biopsy_is_a_case_with_an_alert_of_its_own_even_without_labels():
    model = ww.train("breast-cancer", "logistic", budget=1)
    flagged = (model.predict("breast-cancer")["class"] == "malignant").sum()
    done = ww.simulate("breast-cancer", model, no_label=True, drop="diagnosis").to_dict()
    assert (done["alerts"], done["episodes"]) == (flagged, None)
