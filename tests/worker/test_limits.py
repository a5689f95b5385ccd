"""One device, whatever it sends, takes neither the worker's memory nor other devices' turns."""

import json

from sqlalchemy import event

from tests.worker.rig import Rig
from wearwire.store import schemas
from wearwire.wire import topics
from wearwire.worker import inbox, ingest, registry
from wearwire.worker.inbox import Inbox
from wearwire.worker.ingest import Message


def message(device, **body):
    return Message(topics.plain_json("default", device), json.dumps(body).encode(), 0)


def drained(box):
    return [message for taken in iter(box.take, []) for message in taken]


def test_devices_take_turns_and_each_keeps_its_order():
    box, burst = Inbox(), [message("loud", n=n) for n in range(2000)]
    for each in (*burst, quiet := message("quiet", n=0)):
        box.add(each)
    box.put_back(one_each := box.take(one_each=True))
    assert one_each == [burst[0], quiet]
    first = box.take()
    assert first[1] == quiet
    box.put_back(first[2:])
    assert [first[0], *drained(box)] == burst
    assert len(box) == 0


def test_a_full_inbox_drops_the_burst_and_has_room_for_others(monkeypatch):
    monkeypatch.setattr(inbox, "MAX_BYTES", 100_000)
    box = Inbox()
    for n in range(1000):
        box.add(message("loud", n=n))
        box.add(Message(topics.up("default", "loud"), b"%d" % n, 0))
    quiet = [message("quiet", n=0), Message(topics.up("default", "quiet"), b"0", 0)]
    for each in quiet:
        box.add(each)
    held = drained(box)
    assert (held[2:4], len(held) * 300 < 100_000) == (quiet, True)


def test_ever_differing_keys_leave_few_models_in_memory_and_nothing_unlearned(rig, monkeypatch):
    monkeypatch.setattr(registry, "MAX_IN_MEMORY", 3)
    monkeypatch.setattr(ingest, "NEW_SCHEMAS_A_STEP", 2)
    monkeypatch.setattr(schemas, "MAX_CACHED_BYTES", 300)
    queue = [message(f"watch-{n % 10}", **{f"key{n % 10}": n, "label": 1}) for n in range(20)]
    while queue:
        queue = rig.worker.step(queue, rig.now).deferred
        assert len(list(rig.worker.registry)) <= 5
        assert len(rig.worker.schemas) <= 7
    rig.label(*({"subject": f"watch-{n}", "label": "0"} for n in range(10)))
    assert len(list(rig.worker.registry)) <= 3
    rig.upkeep()
    assert rig.sums() == [{"0": 2}] * 10


def test_a_messages_cost_does_not_grow_with_its_devices_epochs(tmp_path):
    rig, work = Rig(f"sqlite:///{tmp_path / 'store.db'}"), []

    @event.listens_for(rig.store.engine, "checkout")
    def count_instructions(connection, *_):
        connection.set_progress_handler(lambda: work.append(1), 1)

    def cost(seq):
        work.clear()
        rig.send_json({"seq": seq, "epoch": 0, "pulse": 60})
        return len(work)

    with rig.store:
        _, few = cost(0), cost(1)
        rig.deliver(*(message("watch", seq=0, epoch=n, pulse=60)[:2] for n in range(1, 300)))
        assert cost(2) < 1.2 * few
