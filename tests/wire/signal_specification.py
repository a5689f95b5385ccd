"""A decoder of the signal layout that follows docs/wire-format.md, and shares no product code."""

import base64
import json
import math
import struct
from collections import defaultdict
from functools import cache
from itertools import accumulate
from types import SimpleNamespace

from tests.wire.specification import opened, signed, unpack, unzigzag, varint

MISSING = {"number": 0x7FF8 << 48, "integer": -(2**63), "timestamp": -(2**63)}
TOP = 2**24 - 1


class Numbers:
    """`used` collects the name of each option that is met, so a test can tell what it covered."""

    def __init__(self, data, used):
        self.bits, self.used = (byte >> 7 - bit & 1 for byte in data for bit in range(8)), used

    def number(self, k=0):
        z = 0
        while not next(self.bits):
            z += 1
        value = 1
        for _ in range(z + k):
            value = 2 * value + next(self.bits)
        return value - 2**k

    def option(self, name):
        self.used.add(f"{name} {(value := self.number())}")
        return value

    def double(self):
        return struct.unpack("d", struct.pack("Q", self.number(64)))[0]

    def list(self, n):
        k = self.number()
        return [unzigzag(self.number(k)) for _ in range(n)]

    def runs(self, n, first):
        if n == 1:
            return [first]
        c = self.number()
        steps = self.list(c + 1) if c else [unzigzag(self.number())]
        each = [step for step in steps[:-1] for _ in range(self.number() + 1)]
        return list(accumulate([first, *each, *steps[-1:] * (n - 1 - len(each))]))

    def ticks(self):
        return self.runs(n, self.number(4)) if (n := self.number()) else []

    def entry(self, kind):
        e = SimpleNamespace(offset=unzigzag(self.number()), step=self.number() + 1)
        e.denominator = self.number() + 1
        e.phase = self.number() if e.denominator > 1 else 0
        self.used.add(f"denominator {min(e.denominator, 2)}")
        e.form = self.option("form") if kind == "number" else None
        e.doubles = [self.double() for _ in range(max((e.form or 0) - 22, 0))]
        e.first_bits, e.predictor = self.number(), None
        if self.number():
            p = e.predictor = SimpleNamespace(order=self.number(), reach=self.number())
            p.span, p.limit = self.option("span"), self.number()
            p.precision, p.shape, p.usual = self.number(), self.option("shape"), self.number()
            p.thresholds = [self.number() for _ in range(self.option("thresholds"))]
            means = p.order + max(2 * p.reach - 1, 0) + (p.span + 5 if p.span else 0)
            p.regimes = [(self.list(means), self.list(8)) for _ in range(len(p.thresholds) + 1)]
        return e

    def start(self, kind, known):
        how = self.option("start")
        entry = self.entry(kind) if how == 2 else known
        return entry, None if how == 1 else entry.predictor, unzigzag(self.number(entry.first_bits))


def cell(entry, count):
    whole = signed(entry.offset + signed(entry.phase + count * entry.step) // entry.denominator)
    if entry.form is None:
        return whole
    if entry.form == 24:
        value = (float(whole) + entry.doubles[0]) * entry.doubles[1]
    else:
        value = float(whole) / (entry.doubles[0] if entry.form == 23 else float(10**entry.form))
    return struct.unpack("q", struct.pack("d", value))[0]


def student(x, v):
    total = 0.0
    for j in range(v // 2 - 1, -1, -1):
        total = total * (v / (v + x * x)) + math.comb(2 * j, j) / 4**j
    return x / math.sqrt(v + x * x) * total / 2


@cache
def frequencies(shape, w, phase):
    v, centres = 2 ** (shape + 1), [unzigzag(s) - (phase - 4) / 8 for s in range(63)]
    shares = [student((c + 0.5) / w, v) - student((c - 0.5) / w, v) for c in centres]
    found = [1 + math.floor(share * 32640) for share in shares]
    return [*found, 32768 - sum(found)]


class Coded:
    def __init__(self, data, used):
        self.data, self.state, self.neighbours, self.used = list(data[::-1]), 0, {}, used
        self.refill()

    def refill(self):
        while self.state < 2**23 and self.data:
            self.state = 256 * self.state + self.data.pop()

    def symbol(self, found):
        slot, start = self.state % 32768, 0
        for symbol, frequency in enumerate(found):
            if slot < start + frequency:
                self.state = frequency * (self.state >> 15) + slot - start
                self.refill()
                return symbol
            start += frequency
        raise AssertionError

    def steps(self, n, p, escapes):
        d, e = defaultdict(int), defaultdict(lambda: p.usual)
        D, E = (defaultdict(int, enumerate(past)) for past in self.neighbours.get(n, ((), ())))
        for t in range(n):
            activity = sum(abs(d[t - j]) for j in range(1, 7)) + sum(
                abs(D[t + j]) for j in range(3)
            )
            means, spreads = p.regimes[sum(threshold <= activity for threshold in p.thresholds)]
            taps = [d[j] for j in range(t - p.order, t)]
            taps += [D[j] for j in range(t - p.reach + 1, t + p.reach)]
            if p.span:
                taps += [min(max(d[j], -p.limit), p.limit) for j in range(t - p.span, t)]
                taps += [*(abs(d[j]) for j in range(t - 4, t)), 1]
            mean = sum(a * b for a, b in zip(means, taps, strict=True)) >> p.precision
            ages = (1, 1), (2, 2), (3, 4), (5, 8), (9, 24)
            terms = [sum(e[t - j] for j in range(young, old + 1)) for young, old in ages]
            terms += [16, min(activity, TOP), E[t]]
            spread = min(max(sum(a * b for a, b in zip(spreads, terms, strict=True)) >> 6, 8), TOP)
            halved = max(spread.bit_length() - 9, 0)
            eighths = (((mean + 8) >> halved) + 1) >> 1
            spelled = f"{spread >> halved:b}"
            w = int((spelled[:3] + "1").ljust(len(spelled), "0"), 2) / 128
            s = self.symbol(frequencies(p.shape, w, eighths % 8))
            d[t] = (eighths >> 3) + (escapes.pop(0) if s == 63 else unzigzag(s))
            if halved:
                d[t] = d[t] * 2**halved + self.symbol([2 ** (15 - halved)] * 2**halved)
            e[t] = min(abs(16 * d[t] - mean), TOP)
            self.used |= {f"escape {s == 63}", f"halved {halved > 0}"}
        self.neighbours[n] = [d[t] for t in range(n)], [e[t] for t in range(n)]
        return self.neighbours[n][0]


def decode(frame, schema_text):
    """Each column's cells as signed 64-bit patterns, and the options that the frame uses."""
    assert frame[0] in (0x1A, 0x1B)
    schema, used = json.loads(schema_text), set()
    described = [(c["kind"], c["role"]) if isinstance(c, dict) else c[1:3] for c in schema[0]]
    kinds, roles = zip(*described, strict=True)
    known = [None] * len(kinds)
    if len(schema) > 6 and "codebook" in schema[6]:
        book = Numbers(base64.b64decode(schema[6]["codebook"]), used)
        known = [book.entry(kind) if book.number() else None for kind in kinds]
    rows, _, body = opened(frame, kinds)
    head, body = varint(body)
    numbers, body = Numbers(body[: head // 2], used), body[head // 2 :]
    length, body = varint(body) if head % 2 else (0, body)
    rest, coded = body[:length], Coded(body[length:], used)

    clock = roles.index("time") if numbers.option("clock") else None
    if clock is not None:
        clock_entry, _, origin = numbers.start(kinds[clock], known[clock])
    columns, listed, packed, ticks = {}, {}, [], []
    for at, kind in enumerate(kinds):
        if at == clock or (where := numbers.option("where")) == 1:
            listed[at] = {}
        elif where == 4:
            packed.append(at)
        else:
            ticks = numbers.ticks() if where == 3 else ticks
            cells = samples(numbers, coded, kind, known[at], len(ticks) if where else rows)
            if where:
                listed[at] = dict(zip(ticks, cells, strict=True))
            else:
                columns[at] = cells
    order = range(rows) if clock is None else sorted(set(numbers.ticks()).union(*listed.values()))
    for at, cells in listed.items():
        columns[at] = [cells.get(tick, MISSING.get(kinds[at], -1)) for tick in order]
    if clock is not None:
        columns[clock] = [cell(clock_entry, origin + tick) for tick in order]
    if packed:
        columns |= zip(packed, unpack(rest, [kinds[at] for at in packed], rows)[0], strict=True)
    assert (coded.state, coded.data, any(numbers.bits)) == (0, [], False)
    return [columns[at] for at in range(len(kinds))], used


def samples(numbers, coded, kind, known, n):
    entry, predictor, first = numbers.start(kind, known)
    if predictor and n > 1:
        escapes = numbers.list(count) if (count := numbers.number()) else []
        counts = accumulate([first, *coded.steps(n - 1, predictor, escapes)])
    else:
        counts = numbers.runs(n, first)
    cells = [cell(entry, count) for count in counts]
    for at in numbers.ticks() if kind == "number" else ():
        numbers.used.add("negative zero")
        cells[at] = -(2**63)
    return cells
