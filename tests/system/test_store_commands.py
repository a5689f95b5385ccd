import threading

import pytest

from tests.support import invoke, invoke_json
from tests.worker.rig import Rig, save_model, vitals
from wearwire.cli import dashboard
from wearwire.models import model_file
from wearwire.store.database import Store


@pytest.fixture
def db(tmp_path):
    save_model(model := tmp_path / "model", vitals(100))
    rig = Rig(f"sqlite:///{tmp_path / 'store.db'}", model=model)
    with rig.store:
        rig.send([vitals(64)])
        rig.send_json(72)
        yield tmp_path / "store.db"


def test_status_takes_a_path_and_says_what_is_positive_and_why_a_message_was_refused(db):
    assert invoke_json("status", "--db", db)["readings"] == 64
    said = invoke("status", "--db", db).stdout
    assert "positive class" in said
    assert "json/watch: a message holds one reading" in said


def test_a_misspelt_stream_or_device_is_pointed_out(db, tmp_path):
    for command in (["status"], ["export", "alerts", "--out", tmp_path / "a.csv"], ["bind", "x"]):
        assert "has 'default'" in invoke(*command, "--db", db, "--stream", "defualt").stderr
    assert "'bed1'" in invoke("bind", "bed1", "ann", "--db", db).stderr
    assert invoke("bind", "bed-1", "ann", "--db", db).stderr == ""


def test_a_version_is_saved_but_never_over_the_store(db, tmp_path):
    assert invoke("models", "--db", db, "--save", 1, db).exit_code == 2
    invoke_json("models", "--db", db, "--save", 1, saved := tmp_path / "saved")
    assert model_file.load(saved).method == "logistic"


def test_the_dashboard_waits_a_while_for_a_worker_to_make_the_store(tmp_path, monkeypatch):
    url = f"sqlite:///{tmp_path / 'late.db'}"
    worker = threading.Timer(0.3, lambda: Store(url, create=True).engine.dispose())
    worker.start()
    with dashboard.await_store(url) as store:
        assert store.name == url
    worker.join()
    monkeypatch.setattr(dashboard, "STORE_SECONDS", 0.2)
    result = invoke("dashboard", "--db", tmp_path / "never.db", "--port", 0)
    assert (result.exit_code, "start a worker" in result.stderr) == (2, True)
