"""The options that a file is read with for a model that is trained already."""

from dataclasses import dataclass

from wearwire.tables.options import DataOptions
from wearwire.wire.names import find_name


@dataclass(frozen=True)
class AsTrained(DataOptions):
    """`extremes` holds each (column, lowest, highest) of training, which `Low` and `High` become.

    The file's own would hide them: just under a day of high values is still high.
    """

    extremes: tuple[tuple[str, float, float], ...] = ()


def trained_range(options: DataOptions, column: str) -> tuple[float, float] | None:
    extremes = options.extremes if isinstance(options, AsTrained) else ()
    ranges = {name: (low, high) for name, low, high in extremes}
    return ranges.get(find_name(column, ranges) or column)
