"""The signal layout of a frame: each sample is predicted, and range coded by how it may differ.

A column's values become the counts of a `grid`. A `predictor` gives each count's expected step
from the steps before it, and the spread around that. `rans` spends bits by the resulting
probability. Grids and predictors make up a `codebook`, which a frame carries itself or, once it has
been learned for the stream, finds in its schema. docs/wire-format.md is the specification.
"""
