"""What someone needs to get the same figures again."""

import hashlib
import platform
from importlib.metadata import version

import numpy as np

from wearwire.models.dataset import Dataset

PACKAGES = ("wearwire", "numpy", "scipy", "scikit-learn", "imbalanced-learn", "lightgbm", "torch")


def data_hash(data: Dataset) -> str:
    """SHA-256 of the examples as the methods saw them, so the file's format does not change it."""
    digest = hashlib.sha256(repr((data.inputs.names, data.classes, data.X.shape)).encode())
    for array in (data.X, data.y, data.subjects, data.seconds):
        if array is not None:
            digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()


def versions() -> dict[str, str]:
    return {"python": platform.python_version()} | {name: version(name) for name in PACKAGES}
