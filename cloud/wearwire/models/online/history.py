"""A stream's past, as its learner reads it to start afresh."""

from collections.abc import Iterable
from math import prod
from typing import Protocol

from wearwire.estimators.ridge_sums import Codes
from wearwire.features.inputs import Floats, Inputs

FEWEST_EXAMPLES, MOST_EXAMPLES, USUAL_CELLS = 4096, 20_000, 1 << 22


def usual_refit(inputs: Inputs) -> int:
    """How many of the latest examples fit a feature map, and outlast a drift in the inputs.

    Readings wait for a refit, so where each example is a long window it takes fewer.
    """
    return min(max(USUAL_CELLS // prod(inputs.shape), FEWEST_EXAMPLES), MOST_EXAMPLES)


class History(Protocol):
    """A stream's scored frames, numbered in rising order. `since` is the first frame to read."""

    def first_frame(self, examples: int, since: int) -> int:
        """Where the latest frames that have a label hold this many examples, or else `since`."""

    def latest(
        self, inputs: Inputs, examples: int, since: int, *, new_categories: bool
    ) -> tuple[Inputs, Floats]:
        """At least this many of the latest examples, or all, oldest first, and their inputs.

        With `new_categories`, the inputs take the categories that these examples show.
        """

    def labelled(self, inputs: Inputs, since: int) -> Iterable[tuple[Floats, Codes]]:
        """Every example that has a label, with the label that stands now, a part at a time."""
