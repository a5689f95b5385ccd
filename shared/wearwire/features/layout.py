"""Which cells of an example hold what."""

from typing import NamedTuple

SAMPLES, DIFFERENCE, LAST = "samples", "difference from the usual shape", "last value"


class Block(NamedTuple):
    """Cells of an example that say one thing about one input.

    `columns` index `X.reshape(len(X), -1)`. `source` indexes `Inputs.source_names`. `kind` says in
    words what they hold. `SAMPLES` and `DIFFERENCE` are signals, oldest sample first, at `rate`
    samples a second where that is known. Any other kind is one cell.
    """

    source: int
    kind: str
    columns: slice
    rate: float | None = None

    @property
    def is_signal(self) -> bool:
        return self.kind in (SAMPLES, DIFFERENCE)


def single_cells(start: int, described: list[tuple[int, str]]) -> list[Block]:
    """A block of one cell for each (source, kind), from column `start` on."""
    return [Block(*pair, slice(at, at + 1)) for at, pair in enumerate(described, start)]
