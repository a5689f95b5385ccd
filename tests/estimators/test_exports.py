import subprocess
import sys

from sklearn.base import BaseEstimator

from wearwire import estimators


def test_every_export_is_an_estimator():
    assert all(issubclass(getattr(estimators, name), BaseEstimator) for name in dir(estimators))
    assert not hasattr(estimators, "Absent")


def test_only_the_network_loads_torch():
    script = (
        "import sys, wearwire.estimators as e, wearwire.models.online\n"
        "[getattr(e, name) for name in dir(e) if name != 'CNNGRUClassifier']\n"
        "print(*{'torch', 'river', 'sqlalchemy', 'paho'} & sys.modules.keys())"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == []
