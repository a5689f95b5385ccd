"""The papers' learners as scikit-learn estimators. Each loads when it is first asked for."""

from importlib import import_module
from typing import Any

MODULES = {
    "CNNGRUClassifier": "cnn_gru",
    "DeepOSELMClassifier": "deep_os_elm",
    "ENSVM": "ensvm",
    "KernelELM": "kelm",
    "MRMR": "mrmr",
    "MRMRSVC": "mrmr_svc",
    "OSELMClassifier": "os_elm",
    "RegressionImputer": "regression_imputer",
    "SearchCV": "search",
    "SmoothSVM": "smooth_svm",
    "ValidSMOTE": "smote",
}
__all__ = list(MODULES)


def __getattr__(name: str) -> Any:
    if name not in MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
