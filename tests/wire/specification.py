"""A decoder that follows docs/wire-format.md bit by bit, and shares no code with the product's."""

import lzma
import struct
import zlib
from itertools import accumulate

FIELDS = "base anchor drift step scale holes entries pitch predictor palette zeros".split()  # noqa: SIM905
PARTS = ["hole gaps", "patches", "corrections", "pitches", "remainders", "palette", "gaps", "rest"]
ORDER = [0, 0, 1, 1, 2, 0, 1]


def varint(data):
    length = next(at for at, byte in enumerate(data) if byte < 0x80) + 1
    return sum((byte & 0x7F) << 7 * at for at, byte in enumerate(data[:length])), data[length:]


def signed(value):
    return (value + 2**63) % 2**64 - 2**63


def unzigzag(value):
    return -(value + 1) // 2 if value % 2 else value // 2


class Streams:
    def __init__(self, body):
        length, body = varint(body)
        self.unary, self.low = (
            (byte >> bit & 1 for byte in stream for bit in range(8))
            for stream in (body[:length], body[length:])
        )

    def read(self, code, count):
        return [self.value(*divmod(code, 4)) for _ in range(count)]

    def value(self, k, shape):
        q = 0
        while shape and not next(self.unary):
            q += 1
        widths = [[k, k + max(i // 2 - 1, 0), k + max(i - 1, 0), 0][shape] for i in range(q + 1)]
        start = sum(2**width for width in widths[:q])
        start, width = (0, min(k + 3 * q, 64)) if shape == 3 else (start, widths[q])
        return start + sum(next(self.low) << bit for bit in range(width))


def marked(gaps, count, length):
    listed = {cell - 1 for cell in accumulate(gap + 1 for gap in gaps)}
    return [(cell in listed) != (2 * count > length) for cell in range(length)]


def opened(frame, kinds):
    """The rows, the texts, and the rest of the body."""
    assert zlib.crc32(frame[:-4]) == int.from_bytes(frame[-4:], "little")
    _, rest = varint(frame[5:-4])
    rows, body = varint(rest[6:])
    if frame[0] & 1:
        size, body = varint(body)
        filters = [{"id": lzma.FILTER_LZMA2, "dict_size": 2**20}]
        body = lzma.decompress(body, lzma.FORMAT_RAW, filters=filters)
        assert len(body) == size
    texts = []
    if "text" in kinds:
        length, body = varint(body)
        texts, body = [text.decode() for text in body[:length].split(b"\xff")[:-1]], body[length:]
    return rows, texts, body


def decode(frame, kinds):
    """Each column's cells as signed 64-bit patterns, the texts, and each column's fields."""
    rows, texts, body = opened(frame, kinds)
    if frame[0] < 0x12:
        cells = struct.unpack(f"<{rows * len(kinds)}q", body)
        return [list(cells[at :: len(kinds)]) for at in range(len(kinds))], texts, []
    columns, fields = unpack(body, kinds, rows)
    return columns, texts, fields


def unpack(body, kinds, rows):
    streams = Streams(body)
    table = [streams.read(code, len(kinds)) for code in streams.read(2, 19)]
    fields = [dict(zip(FIELDS, column, strict=False)) for column in zip(*table, strict=True)]
    lists = [{} for _ in kinds]
    for at, part in enumerate(PARTS):
        for column, f in enumerate(fields):
            m = f["m"] = rows - f["holes"]
            p = f["p"] = max(m - (ORDER[f["predictor"]] > 0), 0)
            lengths = [min(f["holes"], m), f["holes"], m, f["entries"], f["entries"], f["palette"]]
            lengths += [min(f["zeros"], p - f["zeros"]), p - f["zeros"]]
            lists[column][part] = streams.read(table[11 + at][column], lengths[at])
    columns, series = [], []
    for kind, f, parts in zip(kinds, fields, lists, strict=True):
        series = to_series(f, parts, series)
        columns.append(to_cells(series, f, parts, kind == "number", rows))
        f["corrections"] = any(parts["corrections"])
    return columns, fields


def assert_every_step(fields):
    assert {column["predictor"] for column in fields} == set(range(7))
    for name in [*FIELDS, "corrections"]:
        assert any(column[name] for column in fields), name
    assert any(column["scale"] >= 23 for column in fields)


def to_series(f, parts, before):
    rest = iter(parts["rest"])
    zeros = marked(parts["gaps"], f["zeros"], f["p"])
    values = [0 if zero else next(rest) + (f["zeros"] > 0) for zero in zeros]
    if f["palette"]:
        values = [parts["palette"][value] for value in values]
    if f["predictor"] not in (0, 3):
        values = map(unzigzag, values)
    series = [0] * (f["m"] - f["p"]) + [value + unzigzag(f["drift"]) for value in values]
    for _ in range(ORDER[f["predictor"]]):
        series = list(accumulate(series))
    if f["predictor"] >= 5:
        series = [a + b for a, b in zip(series, before, strict=True)]
    return series


def to_cells(series, f, parts, is_number, rows):
    levels = [signed(value + unzigzag(f["anchor"])) for value in series]
    if f["entries"]:
        pairs = zip(parts["pitches"], parts["remainders"], strict=True)
        dictionary = [0, *accumulate((q + 1) * (f["pitch"] + 1) + r for q, r in pairs)]
        levels = [dictionary[level] for level in levels]
    cells = [signed(unzigzag(f["base"]) + level * (f["step"] + 1)) for level in levels]
    if is_number:
        single, places = divmod(f["scale"], 23)
        values = [float(cell) / float(10**places) for cell in cells]
        if single:
            values = [struct.unpack("f", struct.pack("f", value))[0] for value in values]
        cells = [
            signed(struct.unpack("q", struct.pack("d", value))[0] + (unzigzag(fix) << 29 * single))
            for value, fix in zip(values, parts["corrections"], strict=True)
        ]
    missing = 0x7FF8 << 48 if is_number else 1 << 63
    patches = (int.from_bytes(p.to_bytes(8, "little"), "big") ^ missing for p in parts["patches"])
    holes, kept = marked(parts["hole gaps"], f["holes"], rows), iter(cells)
    return [signed(next(patches)) if hole else next(kept) for hole in holes]
