import csv
import http.client
import json
import socket
from urllib.parse import urlsplit
from urllib.request import Request, urlopen

import numpy as np
import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.dashboard.sites import view
from tests.support import invoke
from tests.worker.rig import Rig, cut, vitals
from wearwire.mqtt.link import Endpoint, Link
from wearwire.processes.commands import child
from wearwire.worker import service

TOKEN = "a-token-of-enough-length"


@pytest.fixture(scope="module")
def new_store(tmp_path_factory):
    return lambda: f"sqlite:///{tmp_path_factory.mktemp('store') / 'store.db'}"


def ask(site, path, method="GET", body=None, **headers):
    connection = http.client.HTTPConnection(urlsplit(site).netloc, timeout=60)
    connection.request(method, path, body, headers)
    with connection.getresponse() as response:
        response.text = response.read().decode()
    connection.close()
    return response


def test_health_metrics_downloads_and_checks_of_host_and_origin(rig, site):
    rig.send([vitals(40)], device="=cmd()")
    assert json.loads(ask(site, "/healthz").text) == {"store": "ok", "workers": 1}
    samples = [
        s for f in text_string_to_metric_families(ask(site, "/metrics").text) for s in f.samples
    ]
    assert {s.name: s.value for s in samples}["wearwire_predictions_total"] == 40
    assert {s.labels["model"] for s in samples if s.name == "wearwire_auc"} >= {
        "served",
        "no-change",
    }
    rows = list(csv.DictReader(ask(site, "/export/predictions.csv").text.splitlines()))
    assert (len(rows), rows[0]["subject"].startswith("="), "cmd()" in rows[0]["subject"]) == (
        40,
        False,
        True,
    )

    assert ask(site, "/api/subjects", Host="rebound.example").status == 400
    acknowledge = f"/api/alerts/{rig.table('alerts')['id'][0]}/acknowledge"
    assert ask(site, acknowledge, "POST", Origin="http://other.example").status == 403
    assert ask(site, acknowledge).status == 405
    assert json.loads(ask(site, "/api/alerts").text)["alerts"][-1]["acknowledged_at"] is None
    assert ask(site, acknowledge, "POST", Origin=site).status == 204
    for absent in ("/api/subjects/99", f"/api/subjects/{2**70}", "/api/nothing", "/export/x.csv"):
        assert ask(site, absent).status == 404
    for faulty in ("alerts?page=0", "alerts?kind=x", "subjects/1?start=1", "subjects/1?span=nan"):
        assert ask(site, f"/api/{faulty}").status == 400
    assert json.loads(ask(site, "/api/subjects?name=%25").text)["subjects"] == []


def test_a_token_guards_everything_but_health(rig, tmp_path):
    (file := tmp_path / "token").write_text(f"{TOKEN}\n")
    with child("dashboard", "--db", rig.url, "--port", 0, "--token-file", file) as dashboard:
        site = dashboard.ready()["url"]
        for path in ("/api/overview", "/metrics", "/export/readings.csv"):
            assert (
                ask(site, path).status
                == ask(site, path, Authorization="Bearer wrong").status
                == 401
            )
            assert ask(site, path, Authorization=f"Bearer {TOKEN}").status == 200
        assert ask(site, "/static/../api/overview").status == 404
        assert (ask(site, "/healthz").status, ask(site, "/").status) == (200, 303)
        assert ask(site, "/login", "POST", "token=wrong").getheader("Set-Cookie") is None
        cookie = ask(site, "/login", "POST", f"token={TOKEN}").getheader("Set-Cookie")
        assert ("HttpOnly" in cookie, TOKEN in cookie) == (True, False)
        assert ask(site, "/api/overview", Cookie=cookie.partition(";")[0]).status == 200

        events = {"Cookie": cookie.partition(";")[0], "Accept": "text/event-stream"}
        with urlopen(Request(f"{site}/api/alerts", headers=events), timeout=60) as stream:
            assert "alerts" in json.loads(stream.readline().removeprefix(b"data:"))
            ask(site, "/logout", "POST", Cookie=events["Cookie"])
            assert stream.read().endswith(b"\n")


def test_it_refuses_an_open_address_without_a_token_and_a_port_in_use(rig):
    result = invoke("dashboard", "--db", rig.url, "--host", "0.0.0.0")
    assert (result.exit_code, "--token-file" in result.stderr) == (2, True)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = invoke("dashboard", "--db", rig.url, "--port", taken.getsockname()[1])
    assert (result.exit_code, "--port" in result.stderr) == (2, True)


def test_a_worker_that_has_lost_its_broker_monitors_nobody(db_url, vitals_model, monkeypatch):
    monkeypatch.setattr(service, "CUT_OFF_SECONDS", 0)
    rig = Rig(db_url, vitals_model, lease=3600, train=False)
    # It is never run, so it connects to nothing.
    running = service.Service(rig.worker, Endpoint("127.0.0.1", 1))
    with rig.store:
        rig.send([vitals(5, ill=False)])
        for connected, state in ((False, "not monitored"), (True, "ok")):
            monkeypatch.setattr(Link, "connected", connected)
            running._upkeep(more_to_read=False)
            assert view(rig.store, "subjects")["states"] == {state: 1}


def test_lists_are_filtered_and_paged_and_the_overview_agrees_with_status(db_url, vitals_model):
    rig = Rig(db_url, vitals_model, alert_threshold=0.5, lease=3600)
    with rig.store:
        for device in ("Bed-1", "bed-2"):
            rig.send([vitals(5, ill=True)], device=device)
        rig.send(cut(vitals(6000, ill=np.arange(6000) % 100 < 5), 500), device="long")
        for n in range(50):
            rig.send([vitals(2, ill=False)], device=f"a-{n:02}")
        first, second = (view(rig.store, "subjects", page=page) for page in (1, 2))
        alerts = [view(rig.store, "alerts", page=page) for page in (1, 2)]
        found = view(rig.store, "alerts", name="BED", state="ongoing", kind="risk")["alerts"]
        for _ in range(20):
            rig.label({"subject": "a-00", "label": "well"})
        overview, status = view(rig.store, "overview"), rig.status()
        peaks = rig.sql(
            "SELECT peak, (SELECT max(risk) FROM predictions p WHERE p.subject_id = a.subject_id"
            " AND p.time BETWEEN a.time AND a.time + 5) FROM alerts a WHERE subject = 'Bed-1'"
        )
    names = [subject["name"] for page in (first, second) for subject in page["subjects"]]
    assert (set(names[:2]), len(set(names))) == ({"Bed-1", "bed-2"}, 53)
    assert (first["more"], second["more"], sum(first["states"].values())) == (True, False, 53)
    listed = [alert for page in alerts for alert in page["alerts"]]
    assert len({alert["id"] for alert in listed}) == len(listed) == status["alerts"] > 50
    assert listed == sorted(listed, key=lambda alert: (alert["ended_at"] is not None, -alert["id"]))
    assert [alert["subject"] for alert in found] == ["bed-2", "Bed-1"]
    assert peaks[0][0] == pytest.approx(peaks[0][1], rel=1e-7)
    assert overview["cohorts"] == status["cohorts"]
    assert (overview["readings"], overview["compression_ratio"] > 0) == (6110, True)
