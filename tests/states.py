"""A subject's signal as the manual judges it, one reading at a time, to check the product's by."""

import math
from types import SimpleNamespace

# Of the first two inputs, which are a pulse and an oxygen saturation.
CRITICAL = {0: (30, 220), 1: (75, 101)}


def states_one_by_one(rows, seconds, ranges):
    """One subject's state at each reading, and whether that reading is not to be learned from."""
    inputs = [
        SimpleNamespace(samples=0, last=0, value=None, changes=0, moved=0, far=0, critical=False)
        for _ in ranges
    ]
    found, elapsed = [], 0
    for n, (row, time) in enumerate(zip(rows, seconds, strict=True), 1):
        elapsed += max(time - seconds[max(n - 2, 0)], 0)
        pace, verdicts, ages = elapsed / max(n - 1, 1), [], []
        for at, (own, value, (low, high, floor)) in enumerate(
            zip(inputs, row, ranges, strict=True)
        ):
            if not math.isnan(value):
                if value != own.value:
                    own.changes, own.moved = own.changes + (own.samples > 0), n
                own.samples, own.last, own.value = own.samples + 1, n, value
                beyond, end = max((low - value, low), (value - high, high))
                margin = min(max(abs(end) / 4, 0.1 * (high - low)), 0.3 * (high - low))
                far = beyond > margin or floor - value > min(floor / 5, 0.75 * (high - floor))
                own.critical = at in CRITICAL and not CRITICAL[at][0] <= value <= CRITICAL[at][1]
                back = beyond <= 0 and not value < floor and not own.critical
                own.far = 0 if back else own.far + (far or own.critical)
            gap, age, still = (
                own.last / own.samples if own.samples else 1,
                n - own.last,
                n - own.moved,
            )
            absent = age > 10 * gap
            frozen = still > 30 * (own.moved / (own.changes + 1) if own.changes else gap)
            gone = absent and age * pace >= 10
            lost = gone or (frozen and still * pace >= 60)
            stayed = own.far >= 2 and own.far * gap * pace >= 3
            stands = own.critical and (max(age, gap) * pace >= 3 or own.far == n)
            outside = (stayed or stands) and not gone
            verdicts.append((bool(own.changes) / gap, lost, absent or frozen, outside))
            if own.changes:
                ages.append((age, not gone))
        weights, lost, stale, outside = zip(*verdicts, strict=True)
        if ages and not min(ages)[1]:
            lost = [own or weight > 0 for own, weight in zip(lost, weights, strict=True)]
        state = "out of range" if any(outside) else "no signal" if _most(lost, weights) else "ok"
        found.append((state, _most(stale, weights)))
    return found


def _most(which, weights):
    own = sum(weight for weight, counts in zip(weights, which, strict=True) if counts)
    return all(which) or own > 0.6 * sum(weights)
