"""The packed layout of a frame: columns become short lists of small integers, then bits.

Each module holds one step and its inverse. They work on all columns at once, as the rows of one
int64 array, because a Python loop over columns would cost more than the arithmetic. Integers wrap
modulo 2**64, so every step is exact for any value. docs/wire-format.md is the specification.
"""
