"""Save a model, and load it again. `wearwire.inference.serialization` gives the format."""

import os
import secrets
from pathlib import Path

from wearwire.inference.model import Model
from wearwire.inference.model_file import load, loads
from wearwire.inference.serialization import dump as dumps
from wearwire.wire.errors import DataError

__all__ = ["dumps", "load", "loads", "save"]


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
