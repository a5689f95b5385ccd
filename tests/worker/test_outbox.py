import asyncio
import json
import shutil
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from tests.support import free_port, invoke
from tests.worker.rig import Rig, vitals
from wearwire.worker.outbox import BrokerOutbox, WebhookOutbox


@pytest.fixture
def hook():
    """A webhook that answers `status(alert)`, and keeps each alert with its key."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            alert = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            server.posts.append(alert | {"key": self.headers["Idempotency-Key"]})
            self.send_response(server.status(alert))
            self.end_headers()

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.posts, server.status = [], lambda _: 204
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def rig(start, model_path, hook):
    return start(model=model_path, alert_threshold=0.5, webhook=hook.url)


def post(rig, url=None):
    return asyncio.run(
        WebhookOutbox(rig.worker, url or rig.settings.webhook, lambda: rig.now).flush()
    )


def fall_ill(rig, bed):
    rig.send([vitals(3, ill=True)], device=bed)


def go_offline(rig, beds):
    for bed in range(beds):
        rig.send([vitals(1, ill=False)], device=f"quiet-{bed}")
    rig.upkeep(after=100, listening_since=0)


def test_a_refused_alert_holds_up_no_other_and_is_tried_until_it_is_taken(rig, hook):
    hook.status = lambda alert: 400 if alert["subject"] == "bed-1" else 204
    for bed in ("bed-1", "bed-2", "bed-3"):
        fall_ill(rig, bed)
        post(rig)
    assert [alert["subject"] for alert in hook.posts] == ["bed-1", "bed-2", "bed-3"]
    assert rig.status()["alert_backlog"] == {"unpublished": 3, "unposted": 1, "refused": 1}
    assert "1 to the webhook, which has refused 1" in invoke("status", "--db", rig.url).stdout
    hook.status, rig.now = lambda _: 204, rig.now + 1
    post(rig)
    assert (hook.posts[3], rig.status()["alert_backlog"]["unposted"]) == (hook.posts[0], 0)


def test_after_an_outage_risk_goes_before_offline_on_both_channels(rig, hook):
    go_offline(rig, 3)
    fall_ill(rig, "bed-1")
    for _ in range(5):
        assert not post(rig, f"http://127.0.0.1:{free_port()}")
    assert post(rig)
    published = []

    class Link:
        async def confirm(self, _topic, payload):
            published.append(json.loads(payload))
            return True

    assert asyncio.run(BrokerOutbox(rig.worker, Link()).flush())
    for alerts in (hook.posts, published):
        assert [alert["kind"] for alert in alerts] == ["risk"] + ["offline"] * 3


def test_a_new_risk_alert_overtakes_those_that_are_being_posted(rig, hook):
    go_offline(rig, 3)
    outbox = WebhookOutbox(rig.worker, hook.url, lambda: rig.now)

    def raise_one(_):
        if len(hook.posts) == 1:
            fall_ill(rig, "bed-1")
            outbox.wake.set()
        return 204

    hook.status = raise_one
    asyncio.run(outbox.flush())
    assert [alert["kind"] for alert in hook.posts] == ["offline", "risk", "offline", "offline"]


def test_a_restored_store_uses_no_id_or_key_again(tmp_path, model_path, hook):
    store, backup = tmp_path / "store.db", tmp_path / "backup.db"
    for now, bed, copy in [
        (1000, "a", (store, backup)),
        (1001, "b", (backup, store)),
        (1002, "c", ()),
    ]:
        rig = Rig(f"sqlite:///{store}", model_path, alert_threshold=0.5, webhook=hook.url)
        with rig.store:
            rig.now = now
            fall_ill(rig, bed)
            post(rig)
            rig.worker.leave()
        if copy:
            shutil.copy(*copy)
    assert [len({alert[name] for alert in hook.posts}) for name in ("id", "key")] == [3, 3]
