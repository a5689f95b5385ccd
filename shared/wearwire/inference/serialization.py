"""Models and their parts as safetensors and JSON. Reading builds `TYPES` and nothing else.

The JSON is a tree of plain values, in which an object with one key says what else a node is.
"""

import dataclasses
import hashlib
import json
from functools import partial
from typing import Any

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from wearwire.features import (
    encoding,
    events,
    history,
    imputation,
    inputs,
    moments,
    signal_sequence,
    targets,
    timed,
    window_features,
)
from wearwire.inference import (
    alerts,
    calibration,
    cnn_gru,
    elm,
    estimated_floors,
    kernels,
    model,
    steps,
    trees,
    version1,
)
from wearwire.wire.errors import DataError

VERSION = 2

# A file holds these tags and the names of each class's fields, so neither may change once it is
# released. A class may move or be renamed, and may gain a field that has a default.
TYPES: dict[str, type] = {
    "model": model.Model,
    "inputs": inputs.Inputs,
    "history": history.History,
    "timed-windows": timed.TimedWindows,
    "events": events.Events,
    "horizon": targets.Horizon,
    "calibration": calibration.Calibration,
    "alert-policy": alerts.AlertPolicy,
    "alert-option": alerts.AlertOption,
    "window-features": window_features.WindowFeatures,
    "signal-features": window_features.SignalFeatures,
    "subwindow-features": window_features.SubwindowFeatures,
    "signal-sequence": signal_sequence.SignalSequence,
    "with-moments": moments.WithMoments,
    "one-hot": encoding.OneHot,
    "standardize": encoding.Standardize,
    "min-max": encoding.MinMax,
    "constant-fill": imputation.ConstantFill,
    "regression-fill": imputation.RegressionFill,
    "chain": steps.Chain,
    "blend": steps.Blend,
    "select": steps.Select,
    "constant": steps.Constant,
    "dense": steps.Dense,
    "gaussian-density": steps.GaussianDensity,
    "softmax": steps.Softmax,
    "kernel": kernels.Kernel,
    "kernel-expansion": kernels.KernelExpansion,
    "elm": elm.ELM,
    "trees": trees.Trees,
    "boosted-trees": trees.BoostedTrees,
    "network-input": cnn_gru.NetworkInput,
    "cnn-gru": cnn_gru.CNNGRU,
}
TAGS = {cls: tag for tag, cls in TYPES.items()}

Tensors = dict[str, NDArray[Any]]


def dump(value: object) -> bytes:
    """Save numeric arrays, plain values and `TYPES`, nested in any way."""
    tensors: Tensors = {}
    state = _encode(value, tensors)
    header = {"version": VERSION, "sha256": _checksum(state, tensors), "state": state}
    return safetensors.numpy.save(tensors, {"wearwire": json.dumps(header, allow_nan=False)})


def restore(data: bytes) -> Any:
    """What `dump` was given, by this release or an earlier one. Raises DataError otherwise."""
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
    # The file chooses the arguments, so a constructor may raise anything.
    try:
        tensors = safetensors.numpy.load(data)
        if header["sha256"] != _checksum(header["state"], tensors):
            raise ValueError("its checksum is wrong")
        if header["version"] == 1:
            return version1.upgrade(_decode(header["state"], tensors, version1.read_object))
        return _decode(header["state"], tensors, _read_object)
    except Exception as error:
        raise DataError(f"the model file is damaged: {error}") from error


def _checksum(state: object, tensors: Tensors) -> str:
    digest = hashlib.sha256(json.dumps(state).encode())
    for name, array in sorted(tensors.items()):
        digest.update(f"{name} {array.dtype.name} {array.shape}".encode())
        digest.update(array.tobytes())
    return digest.hexdigest()


def _encode(value: Any, tensors: Tensors) -> Any:
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and not np.isfinite(value):
        return {"float": str(value)}
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, np.ndarray):
        tensors[name := str(len(tensors))] = np.asarray(value, order="C")
        return {"array": name}
    if isinstance(value, list):
        return [_encode(item, tensors) for item in value]
    if type(value) is tuple:
        return {"tuple": _encode(list(value), tensors)}
    if isinstance(value, dict):
        return {"dict": [_encode(list(pair), tensors) for pair in value.items()]}
    if type(value) not in TAGS:
        raise TypeError(f"{type(value).__name__} cannot be saved: it has no tag in TYPES")
    fields = {f.name: _encode(getattr(value, f.name), tensors) for f in dataclasses.fields(value)}
    return {"object": [TAGS[type(value)], fields]}


def _decode(node: Any, tensors: Tensors, read_object: Any) -> Any:
    decode = partial(_decode, tensors=tensors, read_object=read_object)
    match node:
        case list():
            return [decode(item) for item in node]
        case {"float": text}:
            return float(text)
        case {"array": name}:
            return tensors[name]
        case {"tuple": items}:
            return tuple(decode(items))
        case {"dict": pairs}:
            return dict(decode(pairs))
        case dict():
            return read_object(node, decode)
    return node


def _read_object(node: dict[str, Any], decode: Any) -> Any:
    tag, fields = node["object"]
    if tag not in TYPES:
        raise ValueError(f"{tag!r} is no part of a wearwire model")
    found = TYPES[tag](**{name: decode(item) for name, item in fields.items()})
    if tag == "model" and "floors" not in fields["inputs"]["object"][1]:
        return estimated_floors.with_floors(found)
    if tag == "model" and "medians" not in fields["inputs"]["object"][1]:
        return estimated_floors.with_medians(found)
    return found
