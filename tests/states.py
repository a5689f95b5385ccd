"""A subject's signal as the manual judges it, one reading at a time, to check the product's by."""

import math
from types import SimpleNamespace


def states_one_by_one(rows, seconds, ranges):
    """One subject's state at each reading, and whether that reading is not to be learned from."""
    inputs = [
        SimpleNamespace(samples=0, last=0, value=None, changes=0, moved=0, far=0) for _ in ranges
    ]
    found, elapsed = [], 0
    for n, (row, time) in enumerate(zip(rows, seconds, strict=True), 1):
        elapsed += max(time - seconds[max(n - 2, 0)], 0)
        pace, verdicts = elapsed / max(n - 1, 1), []
        for own, value, (low, high, floor) in zip(inputs, row, ranges, strict=True):
            if not math.isnan(value):
                if value != own.value:
                    own.changes, own.moved = own.changes + (own.samples > 0), n
                own.samples, own.last, own.value = own.samples + 1, n, value
                beyond, end = max((low - value, low), (value - high, high))
                margin = min(max(abs(end) / 4, 0.1 * (high - low)), 0.3 * (high - low))
                far = beyond > margin or floor - value > min(floor / 5, 0.75 * (high - floor))
                own.far = own.far + far if beyond > 0 or value < floor else 0
            gap, age, still = (
                own.last / own.samples if own.samples else 1,
                n - own.last,
                n - own.moved,
            )
            absent = age > 10 * gap
            frozen = still > 30 * (own.moved / (own.changes + 1) if own.changes else gap)
            gone = absent and age * pace >= 10
            lost = gone or (frozen and still * pace >= 60)
            outside = own.far >= 2 and own.far * gap * pace >= 3 and not gone
            verdicts.append((bool(own.changes) / gap, lost, absent or frozen, outside))
        weights, lost, stale, outside = zip(*verdicts, strict=True)
        state = "out of range" if any(outside) else "no signal" if _most(lost, weights) else "ok"
        found.append((state, _most(stale, weights)))
    return found


def _most(which, weights):
    own = sum(weight for weight, counts in zip(weights, which, strict=True) if counts)
    return all(which) or own > 0.6 * sum(weights)
