"""The real worker on a real broker, with independent clients around it."""

import asyncio
import json
import threading
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np

from tests.receipting import client
from tests.support import invoke_json, wait_for
from tests.worker.rig import exported, save_model, vitals
from wearwire.models import model_file
from wearwire.models.dataset import Dataset
from wearwire.models.methods import PAPERS
from wearwire.models.training import train
from wearwire.mqtt.endpoint import Endpoint
from wearwire.processes.commands import child
from wearwire.replay.fleet import Plan, replay
from wearwire.store import versions
from wearwire.store.database import Store


def send(broker, batch, **plan):
    return asyncio.run(replay(batch, Endpoint.parse(broker.url), Plan(**plan)))


def test_a_plain_device_gets_risks_and_alerts_reach_observers_and_a_flaky_webhook(
    any_broker, tmp_path
):
    posts = []

    class Hook(BaseHTTPRequestHandler):
        def do_POST(self):
            posts.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response([500, 302, 204][min(len(posts), 3) - 1])
            self.send_header("Location", "/elsewhere")
            self.end_headers()

    save_model(model := tmp_path / "model", vitals(400))
    db, log = f"sqlite:///{tmp_path / 'store.db'}", tmp_path / "log"
    hook = HTTPServer(("127.0.0.1", 0), Hook)
    threading.Thread(target=hook.serve_forever, daemon=True).start()
    options = [
        "--model",
        model,
        "--db",
        db,
        "--webhook",
        f"http://127.0.0.1:{hook.server_port}/s3cret",
    ]
    with (
        hook,
        log.open("w") as errors,
        child("worker", "--broker", any_broker.url, *options, log=errors) as worker,
        client(any_broker, "wearwire/default/risk/watch", "wearwire/default/alerts") as watch,
    ):
        worker.ready()
        watch.publish("wearwire/default/json/watch", '{"pulse": [12345.678, "x"')
        watch.publish("wearwire/default/json/watch", '{"pulse": 123.456, "spo2": 97}')
        wait_for(lambda: len(watch.heard) == 2 and len(posts) == 3)
        hook.shutdown()
    risk, alert = (json.loads(payload) for _, payload in watch.heard)
    assert (risk["classes"], alert["subject"], alert["risk"]) == (
        ["ill"],
        "watch",
        risk["risks"][0],
    )
    assert posts == [alert] * 3
    assert invoke_json("status", "--db", db)["quarantined"] == 1
    assert "webhook failed" in log.read_text()
    assert "went to quarantine" in log.read_text()
    assert not any(secret in log.read_text() for secret in ("s3cret", "123.456", "12345"))


def test_every_papers_method_is_served_through_the_broker(mosquitto, tmp_path):
    db, sent = f"sqlite:///{tmp_path / 'store.db'}", vitals(30, seed=1)
    with child(
        "worker", "--broker", mosquitto.url, "--db", db, "--no-train", "--no-forget"
    ) as worker:
        worker.ready()
        send(mosquitto, sent)
        for method in (*PAPERS, "auto"):
            model = train(Dataset.of(vitals(150)), method, budget=2)
            with Store(db) as store:
                with store.write() as change:
                    file = model_file.dumps(model)
                    versions.add(change, 1, model, file, reason="given", promoted=True)
                send(mosquitto, sent)
                served = exported(store, "predictions")["batch_risk"][-30:]
            np.testing.assert_allclose(
                served, model.score_rows(sent)[:, 1], atol=1e-5, err_msg=method
            )


def test_a_worker_that_was_offline_gets_100_000_readings_afterwards(mosquitto, tmp_path):
    db, sent = f"sqlite:///{tmp_path / 'store.db'}", vitals(100_000)
    with ExitStack() as stack:
        workers = []

        def start_once_all_is_spooled(tally):
            if tally.waiting == len(sent) and not workers:
                worker = child("worker", "--broker", mosquitto.url, "--db", db, "--no-train")
                workers.append(stack.enter_context(worker))

        endpoint = Endpoint.parse(mosquitto.url)
        asyncio.run(replay(sent, endpoint, Plan(), start_once_all_is_spooled))
    with Store(db) as store:
        assert np.array_equal(exported(store, "readings")["pulse"], sent["pulse"])
