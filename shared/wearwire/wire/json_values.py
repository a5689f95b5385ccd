"""Results as values that every JSON parser accepts."""

import math
from collections.abc import Mapping
from typing import Any


def json_values(value: Any) -> Any:
    """JSON has no NaN or infinity, and knows no numpy types or enumerations."""
    if getattr(value, "ndim", 0) and value.dtype.kind == "f":
        cells = value.astype(object)
        cells[~(abs(value) < math.inf)] = None
        return cells.tolist()
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): json_values(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [json_values(item) for item in value]
    if isinstance(value, str):
        return str(value)
    return None if isinstance(value, float) and not math.isfinite(value) else value
