"""Version 1 of the wire format is permanent: these messages must always mean the same."""

import hashlib
import re
from pathlib import Path

from tests.support import ROOT
from tests.wire import specification
from wearwire.wire import topics
from wearwire.wire.csv_size import to_csv
from wearwire.wire.frame import decode, decode_schema, encode, read_header
from wearwire.wire.labels import LABELS
from wearwire.wire.receipts import Receipt

GOLDEN = Path(__file__).parent / "golden"
PAGE = (ROOT / "docs/wire-format.md").read_text()
# The SHA-256 of the readings as CSV, taken before they were encoded.
SIGNALS = "6332aa198d5f4406efb60e3c490cfa94acc5364d4923b352e2a3e9814b014bc1"


def test_the_golden_frame_uses_every_step_and_keeps_its_values():
    schema = decode_schema((GOLDEN / "signals.schema").read_bytes())
    frame = (GOLDEN / "signals.frame").read_bytes()
    assert read_header(frame) == (0x01020304, 5, schema.digest)
    assert hashlib.sha256(to_csv(decode(frame, schema))).hexdigest() == SIGNALS
    specification.assert_every_step(
        specification.decode(frame, [c.kind for c in schema.columns])[2]
    )


def test_the_documented_messages_are_what_is_sent():
    page = {}
    exec("".join(re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)), page)
    assert encode(page["batch"], 0x01020304, 5) == page["packed"]
    assert Receipt.from_bytes(page["receipt"]).to_bytes() == page["receipt"]
    assert f"`{LABELS.digest.hex(' ')}`" in PAGE
    assert f"`{topics.up('default', 'bed-7')}`" in PAGE
