"""Fit a predictor to a channel: least squares, then Newton's method on the bits that it takes."""

import math
from typing import NamedTuple

import numpy as np

from wearwire.wire.packing.codes import Integers
from wearwire.wire.signals import golomb, rans
from wearwire.wire.signals.predictor import (
    MAX_PRECISION,
    MAX_SPREAD_WEIGHT,
    MAX_WEIGHT,
    SPREAD_PRECISION,
    Floats,
    Predictor,
    Regressors,
    Taps,
    Trace,
    errors_of,
    weigh,
)


class _Size(NamedTuple):
    """What is worth fitting to `steps` or more. `shares` of them lie below each threshold."""

    steps: int
    taps: Taps
    shares: tuple[float, ...]
    rounds: int


_SIZES = (
    _Size(12_000, Taps(12, 6, 48), (0.55, 0.85, 0.95), 3),
    _Size(2000, Taps(8, 3, 24), (0.85,), 3),
    _Size(400, Taps(12, 2), (), 2),
    _Size(100, Taps(4, 1), (), 2),
    _Size(0, Taps(2), (), 0),
)
# The share of steps that a span's limit leaves as they are.
_UNLIMITED = 0.8
# On the steps that it was fitted to, each weight seems to save about this many bits too many.
_OPTIMISM = 2
_GRAM_ROWS = 5000
# Spread weights that serve most signals, and that fitting starts from. See `Regressors.terms`.
_USUAL_SPREAD = np.array([0.12, 0.1, 0.07, 0.05, 0.015, 0.02, 0.1, 0.02])
# For each shape, its scale over its mean absolute error.
_WIDTHS = (0.7, 0.95, 1.1, 1.18)
# Errors are in sixteenths of a count.
_UNIT = 1 << rans.FRACTION_BITS
_SPREAD_UNIT = 8 << SPREAD_PRECISION
_LEAST_SPREAD = rans.LEAST_SPREAD / 128


class RatedPredictor(NamedTuple):
    """`bits` is what to expect of as many steps again, with the predictor's share of its own."""

    bits: float
    predictor: Predictor
    trace: Trace


def fit(inputs: Regressors, share: float) -> RatedPredictor:
    """Smaller predictors are tried while they do better. There must be at least one step.

    These steps are charged `share` of the bits that spell the predictor.
    """

    def tried(size: _Size) -> RatedPredictor:
        predictor = _fit(inputs, size)
        symbols, trace = predictor.symbols(inputs)
        predictor.write(spelled := golomb.Writer())
        optimism = _OPTIMISM * predictor.mean_weights.size * (share < 1)
        return RatedPredictor(symbols.bits() + share * len(spelled) + optimism, predictor, trace)

    best, *smaller = (size for size in _SIZES if len(inputs.steps) >= size.steps)
    found = tried(best)
    for size in smaller:
        if (other := tried(size)).bits >= found.bits:
            break
        found = other
    return found


def _fit(inputs: Regressors, size: _Size) -> Predictor:
    steps, count = inputs.steps, len(inputs.steps)
    chosen = size.taps if inputs.neighbour else size.taps._replace(reach=0)
    if chosen.span:
        chosen = chosen._replace(limit=max(int(np.quantile(np.abs(steps), _UNLIMITED)), 1))
    ranked = np.sort(inputs.activity).astype(np.int64)
    thresholds = np.unique(ranked[[int(share * count) for share in size.shares]]) + 1
    regimes = thresholds.searchsorted(inputs.activity, "right")
    members = [(regimes == regime).nonzero()[0] for regime in range(len(thresholds) + 1)]
    taps = inputs.values(chosen)
    own_taps = [taps[rows] for rows in members]

    # A step counts for less where errors are large, as it does in the bits that it takes.
    inverse = 1 / (1 + inputs.activity / 3 + np.abs(steps).mean())
    samples = (rows[:: len(rows) // _GRAM_ROWS + 1] for rows in members)
    means = np.array([_solve(taps[at], inverse[at], steps[at] * inverse[at], 3) for at in samples])
    shape, spreads = 1, np.tile(_USUAL_SPREAD * _WIDTHS[1], (len(members), 1))
    for done in range(size.rounds + 1):
        predicted = weigh(taps, means * _UNIT, regimes)
        errors = errors_of(steps, predicted)
        terms = inputs.terms(errors, int(errors.mean())) / _UNIT
        scales = np.maximum((terms * spreads[regimes]).sum(axis=1), _LEAST_SPREAD)
        if done == size.rounds:
            break
        if done == 1:
            shape = _best_shape(steps - predicted / _UNIT, scales / _WIDTHS[shape])
            spreads *= _WIDTHS[shape] / _WIDTHS[1]
        for regime, rows in enumerate(members):
            weights = means[regime], spreads[regime]
            _improve(own_taps[regime], terms[rows], steps[rows], *weights, shape)

    precision = _precision(means, count * np.mean((steps / scales) ** 2))
    whole_means = _whole(means * (_UNIT << precision), MAX_WEIGHT).astype(np.int32)
    whole_spreads = _whole(spreads * _SPREAD_UNIT, MAX_SPREAD_WEIGHT)
    usual = int(errors.mean())
    return Predictor(chosen, precision, shape, usual, thresholds, whole_means, whole_spreads)


def _solve(rows: Floats, scales: Floats, targets: Floats, ridge: float) -> Floats:
    """Least squares of the scaled rows. A ridge keeps unsettled weights small, and so cheap.

    A sample of many rows gives their Gram matrix well enough, since further rounds follow.
    """
    every = len(rows) // _GRAM_ROWS + 1
    some = rows[::every] * scales[::every, None]
    gram = some.T @ some * every
    gram += np.diag(ridge + 1e-9 * gram.diagonal())
    return np.asarray(np.linalg.solve(gram, (scales * targets) @ rows), np.float64)


def _improve(
    taps: Floats, terms: Floats, steps: Integers, means: Floats, spreads: Floats, shape: int
) -> None:
    """One step towards the likeliest weights, in place (Berndt, Hall, Hall and Hausman, 1974)."""
    degrees = rans.SHAPES[shape]
    errors, scales = steps - taps @ means, np.maximum(terms @ spreads, _LEAST_SPREAD)
    edges = (errors + np.array([[0.5], [-0.5]])) / scales
    chances = _chances(edges, degrees)
    peak = math.gamma((degrees + 1) / 2) / math.gamma(degrees / 2) / math.sqrt(degrees * math.pi)
    densities = peak * (1 + edges**2 / degrees) ** (-(degrees + 1) / 2) / (scales * chances)
    by_mean = densities[1] - densities[0]
    by_scale = edges[1] * densities[1] - edges[0] * densities[0]
    ones = np.ones(len(steps))
    to_means = _solve(taps, by_mean, ones, ridge=100)
    to_spreads = _solve(terms, by_scale, ones, ridge=100)
    before, moves, widens = np.log(chances).sum(), taps @ to_means, terms @ to_spreads
    for length in (1, 0.4, 0.1):
        after = np.maximum(scales + length * widens, _LEAST_SPREAD)
        if _likelihood(errors - length * moves, after, degrees) > before:
            means += length * to_means
            spreads += length * to_spreads
            return


def _best_shape(errors: Floats, mean_errors: Floats) -> int:
    pairs = zip(_WIDTHS, rans.SHAPES, strict=True)
    return int(np.argmax([_likelihood(errors, width * mean_errors, n) for width, n in pairs]))


def _likelihood(errors: Floats, scales: Floats, degrees: int) -> float:
    return float(np.log(_chances((errors + np.array([[0.5], [-0.5]])) / scales, degrees)).sum())


def _chances(edges: Floats, degrees: int) -> Floats:
    above, below = rans.student(edges, degrees)
    chances: Floats = np.maximum(above - below, 1e-12)
    return chances


def _precision(weights: Floats, information: float) -> int:
    """Finer where the steps settle the weights closely, so that rounding them adds little."""
    wanted = np.log2(information + 1) / 2 - rans.FRACTION_BITS
    room = np.log2(MAX_WEIGHT / _UNIT / max(np.abs(weights).max(), 1))
    return int(np.clip(min(wanted, room), 0, MAX_PRECISION))


def _whole(weights: Floats, most: int) -> Integers:
    return np.rint(weights).clip(-most, most).astype(np.int64)
