"""Readings as CSV text, the yardstick of every compression ratio.

It is the shortest CSV that keeps the values: no header, no padding, and no ".0" on whole numbers.
"""

import re
import struct
from functools import lru_cache

import numpy as np

from wearwire.wire.batch import Batch
from wearwire.wire.schema import Kind

_NEEDS_QUOTES = re.compile('[",\r\n]')


def to_csv(batch: Batch) -> bytes:
    columns = [_fields(batch, name) for name in batch.schema.names]
    return "".join([",".join(row) + "\n" for row in zip(*columns, strict=True)]).encode()


def csv_bytes(batch: Batch) -> int:
    """The length of `to_csv(batch)`, found without spelling a number more than once."""
    columns = batch.schema.columns
    size = len(batch) * len(columns)
    numbers = [a for a, c in zip(batch.arrays, columns, strict=True) if c.kind is Kind.NUMBER]
    if numbers:
        patterns, counts = np.unique(np.concatenate(numbers).view(np.int64), return_counts=True)
        size += int(counts @ list(map(_number_bytes, patterns.tolist())))
    for column in columns:
        if column.kind is not Kind.NUMBER:
            size += len("".join(_fields(batch, column.name)).encode())
    return size


def _fields(batch: Batch, name: str) -> list[str]:
    array, column = batch[name], batch.schema[name]
    match column.kind:
        case Kind.NUMBER:
            return list(map(_number, array.tolist()))
        case Kind.CATEGORY:
            codes = array.tolist()
            spelled = {code: _text(column.categories[code]) for code in set(codes) - {-1}}
            return [spelled.get(code, "") for code in codes]
        case Kind.TEXT:
            return ["" if text is None else _text(text) for text in array.tolist()]
        case Kind.TIMESTAMP:
            texts = np.datetime_as_string(array, unit="auto")
        case Kind.INTEGER:
            texts = array.astype(str)
    fields: list[str] = np.where(batch.missing(name), "", texts).tolist()
    return fields


def _number(value: float) -> str:
    return repr(value).removesuffix(".0") if value == value else ""


@lru_cache(maxsize=1 << 15)
def _number_bytes(pattern: int) -> int:
    """Keyed by the float's bits, since 0.0 and -0.0 are one key but two spellings."""
    return len(_number(struct.unpack("d", struct.pack("q", pattern))[0]))


def _text(text: str) -> str:
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text
