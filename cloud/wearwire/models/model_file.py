"""The model file. `state` gives its format."""

import os
import secrets
from pathlib import Path

import numpy as np

from wearwire.inference.model import Model
from wearwire.models import state
from wearwire.wire.errors import DataError


def dumps(model: Model) -> bytes:
    return state.dump(model)


def loads(data: bytes) -> Model:
    """Raises DataError unless the bytes hold a model that can score."""
    model = state.restore(data)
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


def save(model: Model, path: str | Path) -> None:
    """Write the file whole or not at all, so an earlier model survives a crash or a full disk."""
    data, target = dumps(model), Path(path).resolve()
    if target.exists() and not target.is_file():
        raise DataError(f"cannot write {path}: it is not a regular file")
    draft = target.with_name(f".{secrets.token_hex(8)}.part")
    try:
        with draft.open("xb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        raise DataError(f"cannot write {path}: {error.strerror}") from error
    finally:
        draft.unlink(missing_ok=True)


def load(path: str | Path) -> Model:
    try:
        return loads(Path(path).read_bytes())
    except OSError as error:
        raise DataError(f"{path}: {error.strerror}") from error
    except DataError as error:
        raise DataError(f"{path}: {error}") from error
