"""Fitted objects as safetensors and JSON. Reading them builds wearwire's own classes and no others.

The JSON is a tree of plain values, in which an object with one key says what else a node is.
A class is saved by its module and name, so one that has been released is never moved.
"""

import dataclasses
import hashlib
import importlib
import json
import re
from typing import Any

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline

from wearwire.wire.errors import DataError

VERSION = 1
OWN_MODULE = re.compile(r"wearwire\.(estimators|features|inference|models)(\.[a-z][a-z0-9_]*)+")

# Where the classes that version 1 names are now.
MOVED = {
    "wearwire.models.inputs.Inputs": "wearwire.features.inputs.Inputs",
    "wearwire.models.model.Model": "wearwire.inference.model.Model",
    "wearwire.models.calibration.Calibration": "wearwire.inference.calibration.Calibration",
    "wearwire.models.online.basis.Basis": "wearwire.models.online.feature_map.FeatureMap",
}

Tensors = dict[str, NDArray[Any]]


def dump(value: object) -> bytes:
    """Save arrays, plain values, and wearwire's estimators and dataclasses, nested in any way."""
    tensors: Tensors = {}
    state = _encode(value, tensors)
    header = {"version": VERSION, "sha256": _checksum(state, tensors), "state": state}
    return safetensors.numpy.save(tensors, {"wearwire": json.dumps(header, allow_nan=False)})


def restore(data: bytes) -> Any:
    """What `dump` was given, less what only fitting needs. Raises DataError for anything else."""
    try:
        size = int.from_bytes(data[:8], "little")
        header = json.loads(json.loads(data[8 : 8 + size])["__metadata__"]["wearwire"])
        newer = header["version"] > VERSION
    except (ValueError, LookupError, TypeError, RecursionError) as error:
        raise DataError("not a wearwire model file, or one that is cut short") from error
    if newer:
        raise DataError(
            f"written by a newer wearwire (file version {header['version']}, "
            f"and this one reads up to {VERSION}): upgrade wearwire"
        )
    try:
        tensors = safetensors.numpy.load(data)
        if header["sha256"] != _checksum(header["state"], tensors):
            raise ValueError("its checksum is wrong")
        return _decode(header["state"], tensors)
    except (
        Exception
    ) as error:  # The file chooses the arguments, so a constructor may raise anything.
        if isinstance(error, ModuleNotFoundError) and not str(error.name).startswith("wearwire"):
            raise
        raise DataError(f"the model file is damaged: {error}") from error


def fitted_part(estimator: Any) -> Any:
    """What predicts: a search's best estimator, and a pipeline without its samplers."""
    if hasattr(estimator, "best_estimator_"):
        return fitted_part(estimator.best_estimator_)
    if not isinstance(estimator, Pipeline):
        return estimator
    return Pipeline(
        [
            (name, fitted_part(step))
            for name, step in estimator.steps
            if step not in (None, "passthrough") and not hasattr(step, "fit_resample")
        ]
    )


def _checksum(state: object, tensors: Tensors) -> str:
    digest = hashlib.sha256(json.dumps(state).encode())
    for name, array in sorted(tensors.items()):
        digest.update(f"{name} {array.dtype.name} {array.shape}".encode())
        digest.update(array.tobytes())
    return digest.hexdigest()


def _encode(value: Any, tensors: Tensors) -> Any:
    def fields(items: dict[str, Any]) -> dict[str, Any]:
        return {name: _encode(item, tensors) for name, item in items.items()}

    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and not np.isfinite(value):
        return {"float": str(value)}
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, np.ndarray):
        if value.dtype.kind in "OU":
            return {"words": [value.dtype.kind, _encode(value.tolist(), tensors)]}
        tensors[name := str(len(tensors))] = np.asarray(value, order="C")
        return {"array": name}
    if isinstance(value, list):
        return [_encode(item, tensors) for item in value]
    if type(value) is tuple:
        return {"tuple": _encode(list(value), tensors)}
    if isinstance(value, dict):
        return {"dict": [_encode(list(pair), tensors) for pair in value.items()]}
    value = fitted_part(value)
    if isinstance(value, Pipeline):
        return {"pipeline": fields(dict(value.steps))}
    cls = type(value)
    if not OWN_MODULE.fullmatch(cls.__module__) or not _restorable(cls):
        raise TypeError(f"{cls.__module__}.{cls.__name__} cannot be saved: keep its arrays instead")
    if isinstance(value, BaseEstimator):
        # A callback, such as a progress bar's, belongs to the process that fitted.
        params = {k: v for k, v in value.get_params(deep=False).items() if not callable(v)}
        fitted = {k: v for k, v in vars(value).items() if _is_fitted_name(k) and k != "oof_proba_"}
    else:
        params, fitted = {f.name: getattr(value, f.name) for f in dataclasses.fields(value)}, {}
    return {"object": [cls.__module__, cls.__name__, fields(params), fields(fitted)]}


def _decode(node: Any, tensors: Tensors) -> Any:
    def fields(items: dict[str, Any]) -> dict[str, Any]:
        return {name: _decode(item, tensors) for name, item in items.items()}

    match node:
        case list():
            return [_decode(item, tensors) for item in node]
        case {"float": text}:
            return float(text)
        case {"array": name}:
            return tensors[name]
        case {"words": [kind, words]}:
            return np.array(_decode(words, tensors), dtype={"O": object, "U": str}[kind])
        case {"tuple": items}:
            return tuple(_decode(items, tensors))
        case {"dict": pairs}:
            return dict(_decode(pairs, tensors))
        case {"pipeline": steps}:
            return Pipeline(list(fields(steps).items()))
        case {"object": [module, name, params, fitted]}:
            value = _own_class(module, name)(**fields(params))
            vars(value).update({k: v for k, v in fields(fitted).items() if _is_fitted_name(k)})
            return value
        case dict():
            raise ValueError(f"it holds an unknown kind of value, {list(node)[:1]}")
    return node


def _own_class(module: str, name: str) -> Any:
    if moved := MOVED.get(f"{module}.{name}"):
        module, _, name = moved.rpartition(".")
    cls = vars(importlib.import_module(module)).get(name) if OWN_MODULE.fullmatch(module) else None
    if not (isinstance(cls, type) and cls.__module__ == module and _restorable(cls)):
        raise ValueError(f"{f'{module}.{name}'!r} is no part of a wearwire model")
    return cls


def _restorable(cls: type) -> bool:
    return issubclass(cls, BaseEstimator) or dataclasses.is_dataclass(cls)


def _is_fitted_name(name: str) -> bool:
    return name.endswith("_") and not name.startswith("_")
