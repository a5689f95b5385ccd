import csv
import http.client
import json
import socket
from urllib.parse import urlsplit

from prometheus_client.parser import text_string_to_metric_families

from tests.support import invoke
from tests.worker.rig import Rig, cut, vitals
from wearwire.dashboard import timeline, views
from wearwire.processes.commands import child
from wearwire.store import listings
from wearwire.wire.json_values import json_values

TOKEN = "a-token-of-enough-length"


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


def test_it_refuses_an_open_address_without_a_token_and_a_port_in_use(rig):
    result = invoke("dashboard", "--db", rig.url, "--host", "0.0.0.0")
    assert (result.exit_code, "--token-file" in result.stderr) == (2, True)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = invoke("dashboard", "--db", rig.url, "--port", taken.getsockname()[1])
    assert (result.exit_code, "--port" in result.stderr) == (2, True)


def test_every_view_on_both_databases(db_url):
    rig, sent = Rig(db_url), vitals(1000)
    with rig.store:
        rig.send(cut(sent, 64))
        rig.send([vitals(5, ill=True)], device="Bed-2")
        rig.upkeep()
        with rig.store.read() as db:
            overview, line = views.overview(db), timeline.timeline(db, 1)
            assert next(row["name"] for row in listings.subject_list(db, "BED")) == "Bed-2"
            assert len(listings.alert_list(db)) == overview["unacknowledged"] > 0
    assert (overview["readings"], overview["compression_ratio"] > 2) == (1005, True)
    assert line["axis"].tolist() == sent["t"][-600:].tolist()
    line = json_values(line)
    assert (line["signals"][0], line["label"]) == (
        ["pulse", sent["pulse"][-600:].tolist()],
        sent["state"][-600:].tolist(),
    )
