"""What the signal layout's writer and reader agree on.

A description says, for each column, where it has samples and how they are coded. Where is given in
ticks. A tick is a row, unless channels of unrelated rates make the rows uneven: then it is a count
of the time column's grid, on which each channel is regular, and the rows are all the ticks listed.
"""

from enum import IntEnum

FIRST_TICK_BITS = 4
# The cell of -0.0, which printing a small negative number gives, and no count does.
NEGATIVE_ZERO = -(2**63)


class Where(IntEnum):
    """Which rows hold a column's samples. `AS_BEFORE` repeats the last list of ticks."""

    EVERY_ROW = 0
    NOWHERE = 1
    AS_BEFORE = 2
    LISTED = 3
    PACKED = 4


class How(IntEnum):
    """By the schema's entry; by its grid, in runs; or by an entry that follows."""

    CODEBOOK = 0
    RUNS = 1
    OWN_ENTRY = 2
