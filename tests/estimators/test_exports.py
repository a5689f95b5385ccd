import doctest
import importlib
import inspect
import pkgutil
import re
import subprocess
import sys

import pytest
from sklearn.base import BaseEstimator

from wearwire import estimators, inference, optimize

PUBLIC = [
    *(getattr(estimators, name) for name in dir(estimators)),
    *optimize.Optimizer.__subclasses__(),
    optimize.minimize,
]


@pytest.mark.parametrize("public", PUBLIC, ids=lambda public: public.__name__)
def test_every_parameter_is_documented_beside_an_example(public):
    text = inspect.getdoc(public)
    described = ", ".join(re.findall(r"^([\w, ]+) : ", text, re.MULTILINE)).split(", ")
    assert set(inspect.signature(public).parameters) <= set(described)
    assert ">>> " in text


def test_the_examples_run():
    names = ["wearwire.models.training"]
    for package in (estimators, inference, optimize):
        names += [m.name for m in pkgutil.iter_modules(package.__path__, f"{package.__name__}.")]
    results = [doctest.testmod(importlib.import_module(name)) for name in names]
    assert sum(result.attempted for result in results) > len(PUBLIC)
    assert not any(result.failed for result in results)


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
