import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.wire.samples import resealed
from wearwire.wire.errors import BadFrame
from wearwire.wire.receipts import MAX_REASON_BYTES, Receipt

SEQS = st.integers(0, 20) | st.integers(0, 2**56 - 1)


@given(
    st.builds(
        Receipt,
        st.integers(0, 2**32 - 1),
        st.sets(SEQS).map(sorted),
        st.dictionaries(SEQS, st.text(max_size=40)),
        st.lists(st.binary(min_size=6, max_size=6)),
    )
)
def test_any_receipt_comes_back(receipt):
    assert Receipt.from_bytes(receipt.to_bytes()) == receipt


def test_reused_and_expired_numbers_come_back_and_their_reasons_are_written_last():
    """A reader that knows only of rejections keeps the last record of each number."""
    receipt = Receipt(1, [1], {2: "R", 3: "taken", 4: "too old"}, reused=[3], expired=[4])
    message = receipt.to_bytes()
    assert Receipt.from_bytes(message) == receipt
    assert message[6:-4] == b"\x0e\x01R\x12\x01E\x0a\x01R\x0e\x05taken\x12\x07too old"


def test_consecutive_frames_take_a_few_bytes():
    receipt = Receipt(1, list(range(1000, 1600)))
    assert len(receipt.to_bytes()) <= 18
    assert Receipt.from_bytes(receipt.to_bytes()) == receipt


def test_a_long_reason_is_cut():
    back = Receipt.from_bytes(Receipt(1, rejected={4: "é" * 5000}).to_bytes())
    assert back.rejected == {4: "é" * (MAX_REASON_BYTES // 2)}


def test_damage_never_names_a_frame_that_was_not_stored():
    """A device deletes what a receipt names, so one flipped bit could lose readings."""
    message = Receipt(9, [4, 5, 6, 20]).to_bytes()
    flipped = [
        message[:at] + bytes([message[at] ^ 1 << bit]) + message[at + 1 :]
        for at in range(len(message))
        for bit in range(8)
    ]
    for damaged in flipped + [message[:length] for length in range(len(message))]:
        with pytest.raises(BadFrame):
            Receipt.from_bytes(damaged)


@given(st.binary(max_size=30))
def test_garbage_raises_only_bad_frame(garbage):
    with contextlib.suppress(BadFrame):
        Receipt.from_bytes(resealed(b"\x16" + garbage + bytes(4)))


def test_a_receipt_cannot_name_frames_without_end():
    with pytest.raises(BadFrame, match="at most"):
        Receipt.from_bytes(resealed(b"\x16" + bytes(4) + b"\x01\xff" * 100_000 + bytes(4)))
