import hashlib
import zlib

import numpy as np
import pytest

from wearwire.wire.batch import Batch
from wearwire.wire.errors import BadFrame, DataError
from wearwire.wire.frame import decode, decode_schema, encode, encode_schema
from wearwire.wire.labels import LABELS
from wearwire.wire.schema import Column, Kind, Role, Schema


def sent(columns, after=""):
    """The body of a schema as another client spells it, and the schema that a worker reads."""
    body = f"[[{columns}],[],null,1.0,null,false{after}]".encode()
    return body, decode_schema(b"\x14" + body + zlib.crc32(b"\x14" + body).to_bytes(4, "little"))


def test_only_a_column_that_says_more_takes_the_named_form():
    ecg = Column("MLII", unit="mV", rate=360, max_error=0.025)
    beat = Column("beat", Kind.CATEGORY, Role.LABEL, ("N", "V"), rate=1.5)
    schema = Schema((Column("age"), ecg, beat))
    body, read = sent(
        '["age","number","feature"],'
        '{"kind":"number","max_error":0.025,"name":"MLII","rate":360.0,"role":"feature",'
        '"unit":"mV"},'
        '{"categories":["N","V"],"kind":"category","name":"beat","rate":1.5,"role":"label"}'
    )
    assert (read, schema.to_json().encode()) == (schema, body)
    assert decode_schema(encode_schema(schema)) == schema
    assert LABELS.digest.hex() == "9c52336c6536"


def test_fields_of_a_later_release_are_kept_and_its_frames_decode():
    column = '{"gain":200,"kind":"number","name":"x","role":"feature","site":"wrist","unit":"g"}'
    body, schema = sent(column, ',{"calibrated":true,"drift":0.5}')
    assert schema.digest == hashlib.sha256(body).digest()[:6]
    assert Schema.from_json(schema.to_json()).digest == schema.digest
    assert schema["x"].unit == "g"
    batch = Batch(schema, (np.array([0.5, 1.0]),))
    assert decode(encode(batch, 1, 0), schema) == batch


@pytest.mark.parametrize(
    ("field", "after"),
    [
        ("", ""),
        (',"unit":""', ""),
        (',"unit":5', ""),
        (',"unit":"\\ud800"', ""),
        (',"rate":1.0', ""),
        (',"x":null', ""),
        (',"x":[1]', ""),
        (',"x":NaN', ""),
        (',"x":1', ",{}"),
        (',"x":1', ',[["a",1]]'),
        (',"x":1', ',{"a":1},{"b":1}'),
    ],
)
def test_a_second_spelling_or_a_bad_field_is_refused(field, after):
    with pytest.raises(BadFrame):
        sent(f'{{"kind":"number","name":"x","role":"feature"{field}}}', after)


@pytest.mark.parametrize("number", [0, -1, float("nan"), float("inf")])
def test_a_rate_and_an_error_bound_are_above_zero(number):
    for name in ("rate", "max_error"):
        with pytest.raises(DataError, match="above 0"):
            Column("x", **{name: number})
