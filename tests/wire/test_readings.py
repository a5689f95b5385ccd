import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from wearwire.wire.batch import Batch
from wearwire.wire.errors import BadFrame, DataError
from wearwire.wire.frame import decode, encode
from wearwire.wire.infer import infer_schema
from wearwire.wire.json_message import BadJson, parse_json
from wearwire.wire.limits import MAX_FRAME_BYTES, MAX_JSON_DEPTH
from wearwire.wire.readings import to_batch
from wearwire.wire.schema import Column, Kind, Role, Schema
from wearwire.wire.usual_reading import usual_batch


def parse(value):
    return parse_json(json.dumps(value).encode())


def test_the_three_forms_give_the_same_reading():
    reading = {"hr": 70, "label": "well"}
    forms = [{"seq": 3, **reading}, [reading], {"seq": 3, "epoch": 9, "readings": [reading]}]
    messages = list(map(parse, forms))
    assert [(m.epoch, m.seq) for m in messages] == [(0, 3), (0, None), (9, 3)]
    assert messages[0].batch == messages[1].batch == messages[2].batch


def test_values_keep_their_meaning_and_keys_give_roles():
    first = {"time": "2026-01-01T01:00:00+01:00", "on": True, "id": 2**53 + 1, "acc": [0.1, -0.0]}
    batch = parse([first, {"on": None, "id": 4, "bed": "é"}]).batch
    assert [(c.name, c.kind, c.role) for c in batch.schema.columns] == [
        ("acc.0", Kind.NUMBER, Role.FEATURE),
        ("acc.1", Kind.NUMBER, Role.FEATURE),
        ("bed", Kind.TEXT, Role.OTHER),
        ("id", Kind.INTEGER, Role.OTHER),
        ("on", Kind.TEXT, Role.FEATURE),
        ("time", Kind.TIMESTAMP, Role.TIME),
    ]
    assert batch["id"].tolist() == [2**53 + 1, 4]
    assert batch.texts("on").tolist() == ["true", None]
    assert batch["time"][0] == np.datetime64("2026-01-01T00:00:00")
    assert np.signbit(batch["acc.1"][0])


def test_a_given_schema_checks_categories_and_keys():
    schema = Schema((Column("pain", Kind.CATEGORY, categories=("1", "high")),))
    assert to_batch([{"pain": 1.0}, {"pain": "high"}, {}], schema)["pain"].tolist() == [0, 1, -1]
    with pytest.raises(DataError, match="'pain' holds 'low'"):
        to_batch([{"pain": "low"}], schema)
    with pytest.raises(DataError, match="'pian' is not a column"):
        to_batch([{"pian": 1}], schema)


BAD = {
    "not valid JSON": [b"", b'{"hr": 7', b"\xff", b"[" * 100_000, b"9" * 5000],
    "one reading, or a list": [b"7", b"[]", b'{"readings": []}'],
    "maps names to values": [b"[1]"],
    "have 0 keys": [b"{}", b'{"seq": 1}'],
    "seq is a whole number": [b'{"seq": -1, "a": 1}', b'{"seq": true, "a": 1}'],
    "too large to repeat": [json.dumps({"a": "x" * 9000, "data": [{"b": 1}] * 9000}).encode()],
    "needs a value for": [b'{"columns": ["a", "b"], "data": [[1]]}'],
    "not a whole number of 64 bits": [b'{"a": 1' + b"0" * 400 + b"}"],
    "not a time": [b'{"time": "noon"}'],
    "not (valid )?text": [b'{"a": "\\ud800"}', b'{"\\ud800": 1}'],
    "twice": [b'{"a.b": 1, "a": {"b": 2}}'],
    "nested more than": [b'{"a":' * (MAX_JSON_DEPTH + 1) + b"1" + b"}" * (MAX_JSON_DEPTH + 1)],
    "characters long": [json.dumps({"k" * 100_000: [0] * 100_000}).encode()],
    "too many for one batch": [json.dumps([{"a": [0] * 4000}] + [{}] * 60_000).encode()],
    "counted by its commas": [json.dumps([{"k" * 190: [0] * 4000}] * 100).encode()],
    "the limit is": [b" " * MAX_FRAME_BYTES + b"{}"],
}


@pytest.mark.parametrize("cause", BAD)
def test_bad_json_is_refused_with_a_short_reason(cause):
    for payload in BAD[cause]:
        with pytest.raises(BadFrame, match=cause) as refusal:
            parse_json(payload)
        assert len(str(refusal.value).encode()) < 300


def test_a_refused_message_can_still_be_answered():
    with pytest.raises(BadJson) as refusal:
        parse({"epoch": 2, "seq": 5, "time": "noon"})
    assert (refusal.value.epoch, refusal.value.seq) == (2, 5)


KEYS = st.sampled_from(["seq", "epoch", "readings", "time", "label", "a"]) | st.text(max_size=2)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
)


@given(st.lists(st.dictionaries(KEYS, VALUES, max_size=3), max_size=3) | VALUES)
def test_any_json_is_refused_or_becomes_a_batch_that_a_frame_holds(value):
    try:
        batch = parse(value).batch
    except BadFrame:
        return
    assert decode(encode(batch, 0, 0), Schema.from_json(batch.schema.to_json())) == batch


CELLS = st.sampled_from([1, 72.5, None, True, 2**60, 1.7e12, "72", "well", "error", "3 kg"])
READINGS = st.dictionaries(st.sampled_from(["hr", "HR", "time", "label", "id"]), CELLS, min_size=1)


@given(READINGS, READINGS)
def test_the_shortcut_for_a_usual_reading_gives_the_ordinary_batch(first, changes):
    before, reading = infer_schema([first]), first | dict([changes.popitem()])
    if usual := usual_batch(reading, before):
        ordinary = to_batch([reading], infer_schema([reading], before), strict=False)
        assert usual == ordinary
        both = Batch.concat([ordinary, ordinary])
        assert Batch.concat([usual, usual]) == Batch.concat([usual, ordinary]) == both
    assert usual_batch({"hr": 70, "label": "ill"}, infer_schema([{"hr": 1, "label": "well"}]))


@pytest.mark.parametrize("per_second", [1, 10**3, 10**6, 10**9])
def test_a_time_since_1970_may_be_in_a_fraction_of_a_second(per_second):
    message = parse_json(b'[{"pulse": 60}, {"time": %d}]' % (1_800_000_000 * per_second))
    assert message.batch.seconds()[1] == pytest.approx(1_800_000_000)
    assert message.batch["time"][1] == 1_800_000_000 * per_second


def test_identifiers_and_clocks_are_no_features():
    batch = parse_json(b'{"patient_id": 7, "ts": 1798761600, "id": 3, "pulse": 70, "t2": 1}').batch
    assert [column.name for column in batch.schema.features] == ["pulse", "t2"]
