"""Topic names. A device's identity comes from its topic, never from its payload."""

import zlib
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import quote, unquote

from wearwire.wire.errors import BadFrame, DataError
from wearwire.wire.limits import MAX_NAME_BYTES

PARTITIONS = 16
DEFAULT_STREAM = "default"
# A worker reads or spells three topics for each message, and the same ones again and again.
_CACHED_NAMES = 1 << 14


class Origin(NamedTuple):
    """Who sent a message, and on which channel: `up`, `json` or `labels`."""

    stream: str
    channel: str
    device: str


@lru_cache(_CACHED_NAMES)
def level(name: str) -> str:
    """A stream's or device's name as one topic level, in which `/`, `+` and `#` are inert."""
    if not 0 < len(name.encode()) <= MAX_NAME_BYTES or "\0" in name:
        raise DataError(f"a name takes 1 to {MAX_NAME_BYTES} bytes and no NUL: {name[:40]!r}")
    return quote(name, safe="")


@lru_cache(_CACHED_NAMES)
def partition(device: str) -> int:
    return zlib.crc32(device.encode()) % PARTITIONS


def up(stream: str, device: str) -> str:
    return f"wearwire/{level(stream)}/up/{partition(device)}/{level(device)}"


def plain_json(stream: str, device: str) -> str:
    return f"wearwire/{level(stream)}/json/{level(device)}"


def labels(stream: str, source: str) -> str:
    return f"wearwire/{level(stream)}/labels/{level(source)}"


def down(stream: str, device: str) -> str:
    return f"wearwire/{level(stream)}/down/{level(device)}"


def risk(stream: str, device: str) -> str:
    return f"wearwire/{level(stream)}/risk/{level(device)}"


def alerts(stream: str) -> str:
    return f"wearwire/{level(stream)}/alerts"


def inbound(stream: str | None, partitions: list[int]) -> list[str]:
    """What a worker that holds these partitions subscribes to; None is every stream."""
    root = f"wearwire/{'+' if stream is None else level(stream)}"
    return [f"{root}/json/+", f"{root}/labels/+", *(f"{root}/up/{p}/+" for p in partitions)]


@lru_cache(_CACHED_NAMES)
def origin(topic: str) -> Origin:
    """Read an inbound topic. Each device has one spelling, so no name can alias another."""
    _, stream, channel, *_, device = topic.split("/")
    found = Origin(unquote(stream), channel, unquote(device))
    spell = {"up": up, "json": plain_json, "labels": labels}[channel]
    try:
        expected = spell(found.stream, found.device)
    except DataError as error:
        raise BadFrame(str(error)) from error
    if topic != expected:
        raise BadFrame(f"this device's topic is {expected}")
    return found
