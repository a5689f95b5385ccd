import inspect
import re
import subprocess
import sys

import pytest
from sklearn.base import BaseEstimator

from wearwire import estimators, optimize

PUBLIC = [
    *(getattr(estimators, name) for name in dir(estimators)),
    *optimize.Optimizer.__subclasses__(),
    optimize.minimize,
    optimize.Space,
]


@pytest.mark.parametrize("public", PUBLIC, ids=lambda public: public.__name__)
def test_every_parameter_is_documented_beside_an_example(public):
    text = inspect.getdoc(public)
    described = ", ".join(re.findall(r"^([\w, ]+) : ", text, re.MULTILINE)).split(", ")
    assert set(inspect.signature(public).parameters) <= set(described)
    assert ">>> " in text


def test_every_export_is_an_estimator():
    assert all(issubclass(getattr(estimators, name), BaseEstimator) for name in dir(estimators))
    assert not hasattr(estimators, "Absent")


def test_only_the_network_loads_torch():
    script = (
        "import sys, wearwire.estimators as e, wearwire.models.online\n"
        "[getattr(e, name) for name in dir(e) if name != 'CNNGRUClassifier']\n"
        "print(*{'torch', 'sqlalchemy', 'paho'} & sys.modules.keys())"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == []
