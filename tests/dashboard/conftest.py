import pytest

from tests.worker.rig import Rig, save_model, vitals
from wearwire.processes.commands import child


@pytest.fixture
def rig(tmp_path):
    save_model(model := tmp_path / "model", vitals(300))
    rig = Rig(f"sqlite:///{tmp_path / 'store.db'}", model=model, alert_threshold=0.5)
    with rig.store:
        yield rig


@pytest.fixture
def site(rig):
    with child("dashboard", "--db", rig.url, "--port", 0) as dashboard:
        yield dashboard.ready()["url"]
