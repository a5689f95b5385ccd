"""The parameters in a request's address, checked."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from starlette.exceptions import HTTPException

from wearwire.wire.attribution import storable

LARGEST_ID = 2**63 - 1
_LAST_PAGE = 1_000_000


@dataclass(frozen=True)
class Query:
    """An empty parameter counts as absent, and a faulty one is answered with 400."""

    given: Mapping[str, str] = field(default_factory=dict)

    def text(self, name: str) -> str:
        return storable(self.given.get(name, ""))

    def choice(self, name: str, allowed: Collection[str]) -> str | None:
        if (value := self.text(name)) and value not in allowed:
            raise HTTPException(400, f"{name} is one of: {', '.join(allowed)}")
        return value or None

    def number(self, name: str) -> float | None:
        try:
            value = float(text) if (text := self.text(name)) else None
        except ValueError:
            value = math.nan
        if value is not None and not math.isfinite(value):
            raise HTTPException(400, f"{name} takes a number")
        return value

    def whole(self, name: str, largest: int = LARGEST_ID) -> int | None:
        if not (text := self.text(name)):
            return None
        if not (text.isdecimal() and len(text) < 20 and 1 <= int(text) <= largest):
            raise HTTPException(400, f"{name} takes a whole number from 1 to {largest}")
        return int(text)

    def page(self, size: int) -> slice:
        """The rows of `page`, and one more, which tells whether another page follows."""
        start = ((self.whole("page", _LAST_PAGE) or 1) - 1) * size
        return slice(start, start + size + 1)
