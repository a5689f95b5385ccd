import pytest

from tests.worker.rig import Rig, save_model, vitals


@pytest.fixture
def start(store_url):
    """Starts workers on one store."""
    rigs = []

    def start(**settings):
        rigs.append(Rig(store_url, **settings))
        return rigs[-1]

    yield start
    for rig in rigs:
        rig.store.engine.dispose()


@pytest.fixture
def rig(start):
    return start(forget=False)


@pytest.fixture(scope="session")
def model_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "vitals.wearwire"
    save_model(path, vitals(600, seed=100))
    return path
