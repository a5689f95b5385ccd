"""Read a model file. `serialization` gives its format, and `models.model_file` writes it."""

from pathlib import Path

import numpy as np

from wearwire.inference.model import Model
from wearwire.inference.serialization import restore
from wearwire.wire.errors import DataError


def loads(data: bytes) -> Model:
    """Raises DataError unless the bytes hold a model that can score."""
    model = restore(data)
    if not isinstance(model, Model):
        raise DataError("the file holds a part of a model, not a whole one")
    try:
        # Parts that do not fit together fail here, and not later among a worker's readings.
        proba = model.predict_proba(np.full((1, *model.inputs.shape), np.nan))
        if model.decide(proba)[0] < 0:
            raise ValueError("it gives no probabilities")
    except Exception as error:
        raise DataError(f"the model file is damaged: {error}") from error
    return model


def load(path: str | Path) -> Model:
    """The model in this file. Raises DataError if there is none."""
    try:
        return loads(Path(path).read_bytes())
    except OSError as error:
        raise DataError(f"{path}: {error.strerror}") from error
    except DataError as error:
        raise DataError(f"{path}: {error}") from error
