"""The pages in Chromium, on both databases: first what they show, then what they say in a fault."""

import io
import json
import re
import signal
import time
from dataclasses import replace
from types import SimpleNamespace
from urllib.parse import parse_qs, urlsplit

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.dashboard.sites import serving, subject_id
from tests.worker.rig import SCHEMA, Rig, activities, cut, vitals
from wearwire.inference.limits import Limit
from wearwire.store import retention, versions
from wearwire.wire import topics
from wearwire.wire.batch import MISSING_INTEGER, Batch
from wearwire.wire.json_message import FINISHED
from wearwire.wire.reports import Send, with_reports
from wearwire.wire.schema import Column, Role
from wearwire.worker import trainer
from wearwire.worker.schedule import Schedule

HOSTILE = "<img src=x onerror=alert(1)><script>alert(2)</script>"
TOKEN = "a-token-of-enough-length"


def tile(page, name):
    return page.locator(".tile", has=page.get_by_role("heading", name=name, exact=True))


def strip(page, title):
    return page.locator(".strip", has=page.get_by_role("heading", name=title, exact=True))


def figure(page, title):
    return page.locator(".figures .card", has_text=title)


def go(page, name):
    page.get_by_role("navigation").get_by_role("link", name=name).click()


def shown(page):
    """The stretch of time that the address names."""
    query = parse_qs(page.url.partition("?")[2])
    return [float(query[end][0]) for end in ("start", "end")]


def acknowledged(rig, prefix):
    query = f"SELECT subject FROM alerts WHERE acknowledged_at > 0 AND subject LIKE '{prefix}%'"
    return sorted(name for (name,) in rig.sql(query))


def raise_alerts(rig, *devices):
    for device in devices:
        rig.send([vitals(5, ill=True)], device=device)


def sign_in(page, token=TOKEN):
    page.get_by_label("The dashboard's token").fill(token)
    page.keyboard.press("Enter")


def test_the_wall_puts_alerts_first_and_every_page_fits_a_phone_with_text_as_text(rig, site, page):
    measured = (SCHEMA.columns[0], replace(SCHEMA["pulse"], unit="bpm"), *SCHEMA.columns[2:])
    calm = Batch(replace(SCHEMA, columns=measured), vitals(30, ill=False).arrays)
    calm["spo2"][-5:] = np.nan
    rig.send([calm], device="1 img")
    page.goto(f"{site}/#/subjects?name=img")
    expect(tile(page, "1 img")).to_contain_text(f"{calm['pulse'][-1]:g} bpm")
    expect(tile(page, "1 img")).to_contain_text(f"{calm['spo2'][-6]:g} stale")
    raise_alerts(rig, HOSTILE)
    rig.deliver((topics.up("default", HOSTILE), HOSTILE.encode()))
    expect(page.locator(".tile h2")).to_have_text([HOSTILE, "1 img"])
    expect(page.locator(".tile .state")).to_have_text(["alert", "ok"])
    page.get_by_role("button", name="1 alert").click()
    expect(page.locator(".tile")).to_have_count(1)

    page.set_viewport_size({"width": 390, "height": 740})
    page.locator(".tile").press("Enter")
    expect(page.get_by_role("heading", level=1)).to_have_text(HOSTILE)
    pages = {"Quarantine": HOSTILE, "Models": "logistic", "Alerts": HOSTILE, "Subjects": HOSTILE}
    for name, text in (pages | {"Overview": "than CSV"}).items():
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
        go(page, name)
        expect(page.locator("main")).to_contain_text(text)


def test_an_alert_opens_its_moment_and_the_strips_move_by_mouse_keys_and_touch(rig, site, page):
    sent = vitals(3000, ill=abs(np.arange(3000) - 1010) <= 10)
    sent["pulse"][:] = np.where(
        sent["state"], sent["pulse"].clip(min=95), sent["pulse"].clip(max=80)
    )
    rig.send(cut(sent, 500), device="night")
    page.goto(f"{site}/#/alerts?name=night&state=over&kind=risk")
    [(alert, peak)] = rig.sql("SELECT id, peak FROM alerts WHERE subject = 'night' AND time = 1000")
    row = page.locator("tr", has=page.locator(f"[value='{alert}']"))
    expect(row.locator("[data-title=Peak]")).to_have_text(f"{peak:.2f}")
    row.get_by_role("link", name="High risk").click()
    page.wait_for_url(re.compile("start="))
    assert shown(page) == [700, 1300]

    strips = page.locator(".strips")
    strips.press("+")
    strips.press("ArrowRight")
    assert shown(page) == [925, 1225]
    box = strip(page, "pulse").locator(".u-over").bounding_box()

    def at(share):
        return box["x"] + share * box["width"], box["y"] + 20

    page.mouse.move(*at(80 / 300))
    expect(strip(page, "pulse").locator("strong")).to_have_text(f"{sent['pulse'][1005]:g}")
    expect(strip(page, "Label").locator("strong")).to_have_text("ill")
    expect(strip(page, "Risk")).to_contain_text("threshold 0.50")
    expect(page.locator(".axis strong")).to_have_text("0:16:45")
    page.mouse.down()
    page.mouse.move(*at(230 / 300))
    page.mouse.up()
    assert shown(page) == pytest.approx([775, 1075], abs=1)
    page.mouse.wheel(0, -300)
    expect(page.get_by_text("3 min of 50 min")).to_be_visible()

    touch, (start, end) = page.context.new_cdp_session(page), shown(page)
    for kind, shares in (("Start", [0.4, 0.6]), ("Move", [0.2, 0.8]), ("End", [])):
        points = [dict(zip("xy", at(share), strict=True), id=n) for n, share in enumerate(shares)]
        touch.send("Input.dispatchTouchEvent", {"type": f"touch{kind}", "touchPoints": points})
    assert np.ptp(shown(page)) == pytest.approx((end - start) / 3, rel=0.05)
    strips.press("0")
    expect(page.get_by_text("50 min of 50 min")).to_be_visible()


def test_a_gap_is_not_drawn_over_and_the_largest_numbers_break_nothing(rig, site, page):
    rig.send([vitals(40), vitals(40, start=160)], device="gappy")
    page.goto(f"{site}/#/subjects/{subject_id(rig, 'gappy')}")
    pulse = strip(page, "pulse")
    expect(pulse.locator("strong")).to_have_text(re.compile(r"\d"))
    assert [ink(pulse, a, b, "dark") > 0 for a, b in ((0.1, 0.2), (0.4, 0.6))] == [True, False]

    sent = vitals(4, ill=[False, True, False, True])
    schema = replace(SCHEMA, columns=(Column("t", role=Role.TIME), *SCHEMA.columns[1:]))
    extremes = np.array([-1e308, 0, 1e308, 1.7e308])
    rig.send([Batch(schema, (extremes, sent["pulse"], extremes, sent["state"]))], device="huge")
    page.goto(f"{site}/#/subjects/{subject_id(rig, 'huge')}")
    expect(strip(page, "spo2").locator("strong")).to_have_text("1.70e+308")
    page.get_by_role("button", name="All", exact=True).click()
    go(page, "Subjects")
    expect(tile(page, "huge")).to_be_visible()


def test_what_a_device_withholds_is_neither_a_gap_nor_calm(rig, site, page):
    sent, counts = vitals(12, ill=False), np.array([MISSING_INTEGER] * 10 + [45, 45])
    sent["t"][10:], sent["pulse"][10:], sent["spo2"][10:] = (54, 99), np.nan, np.nan
    reports = np.full(12, 0.1), np.zeros(12, np.int32), counts
    rig.send([Batch(with_reports(SCHEMA, Send.EVENTS), (*sent.arrays, *reports))], device="thrifty")
    page.goto(f"{site}/#/subjects?name=thrifty")
    expect(page.locator(".tile")).to_contain_text("withholds")
    expect(page.locator(".tile dd")).to_have_count(0)
    for start, said in ((60, "withheld by the device"), (2, "")):
        page.goto(f"{site}/#/subjects/{subject_id(rig, 'thrifty')}?start={start}&end={start + 5}")
        expect(strip(page, "Signal").locator("strong")).to_have_text(said)


def ink(box, left, right, shade):
    """How many solid pixels of a strip, between two shares of its width, are dark or light."""
    count = """(canvas, [left, right, light]) => {
      const { width, height } = canvas;
      const { data } = canvas.getContext("2d").getImageData(left * width, 0, (right - left) * width, height);
      return data.filter((red, at) => at % 4 == 0 && data[at + 3] > 200 && (light ? red > 200 : red < 35)).length;
    }"""  # noqa: E501
    box.page.evaluate("new Promise(requestAnimationFrame)")
    return box.locator("canvas").evaluate(count, [left, right, shade == "light"])


def test_cases_are_a_list_and_three_classes_are_not_drawn_as_a_risk(new_store, page):
    rig, rows = Rig(new_store(), lease=3600), vitals(200)
    table = Batch(replace(SCHEMA, columns=SCHEMA.columns[1:], period=None), rows.arrays[1:])
    with rig.store, serving(rig.store) as site:
        rig.send(cut(table, 50), stream="table")
        page.goto(site)
        expect(page.get_by_role("row").nth(1)).to_contain_text(f"pulse {rows['pulse'][-1]:g}")
        page.get_by_role("button", name="Next").click()
        expect(page.get_by_role("row").nth(1)).to_contain_text("Case 150")
        go(page, "Alerts")
        name = (case := page.get_by_role("link", name=re.compile(r"Case \d")).first).inner_text()
        case.click()
        expect(page.locator("tbody tr")).to_have_text([re.compile(f"{name}bed.*alert")])

        rig.send(cut(activities([0, 1, 2] * 30, noise=1), 10), device="walker")
        go(page, "Overview")
        expect(page.get_by_role("row", name="walk")).to_have_text(re.compile(r"(\d\.\d{3}){3}"))
        go(page, "Subjects")
        expect(page.locator(".tile .verdict")).to_have_text([re.compile("run probability 0.")])
        page.locator(".tile").click()
        expect(strip(page, "Predicted").locator("strong")).to_have_text("run")
        expect(page.locator("main")).not_to_contain_text("risk", ignore_case=True)


def test_a_silent_subject_is_offline_with_a_stale_risk_and_one_that_ends_is_finished(
    rig, site, page
):
    for device in ("quiet-1", "quiet-2"):
        rig.send([vitals(20, ill=False)], device=device)
    rig.deliver((topics.plain_json("default", "quiet-2"), FINISHED))
    rig.upkeep(after=0)
    rig.upkeep(after=61, listening_since=0)
    page.goto(f"{site}/#/subjects?name=quiet")
    expect(page.locator(".tile .state")).to_have_text(["offline", "finished"])
    expect(tile(page, "quiet-1").locator(".verdict")).to_have_text(
        re.compile(r"0.\d\d risk, stale")
    )
    expect(page.locator(".tile.alarm, .tile.well")).to_have_count(0)
    page.goto(f"{site}/#/alerts?name=quiet&kind=offline")
    expect(page.locator("tbody .faint").first).to_have_text("quiet-1 went silent")
    expect(page.locator("tbody tr")).to_have_count(1)
    page.get_by_role("link", name="Offline").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("quiet-1")
    expect(page.locator(".status")).to_contain_text(re.compile("offline.*stale"))


def test_a_broken_limit_and_a_lost_sensor_come_first_and_say_so(new_store, vitals_model, page):
    limits = (Limit.parse("spo2 < 50"),)
    rig = Rig(new_store(), vitals_model, alert_threshold=0.09, lease=3600, limits=limits)
    sent = {name: vitals(80, ill=False) for name in ("a", "b", "c")}
    sent["a"]["pulse"][:] -= 5
    sent["b"]["pulse"][:] -= 5
    sent["b"]["spo2"][40:], sent["c"]["spo2"][40:] = np.nan, np.arange(40)
    with rig.store, serving(rig.store) as site:
        for name, readings in sent.items():
            rig.send([readings], device=name)
        # With no alert on risk, only the limit can put a tile first.
        rig.sql("UPDATE subjects SET episode = NULL")
        page.goto(site)
        expect(page.locator(".tile h2")).to_have_text(["c", "b", "a"])
        expect(page.locator(".tile.alarm")).to_contain_text("Limit broken: spo2 < 50")
        expect(page.locator(".tile.warn")).to_contain_text("has stopped: spo2")
        expect(tile(page, "a").locator(".verdict")).to_have_text(re.compile(r"0\.\d{3} risk"))
        tile(page, "b").click()
        expect(strip(page, "spo2")).to_contain_text("stale")
        expect(strip(page, "pulse")).not_to_contain_text("stale")


def test_without_a_worker_nothing_is_monitored(rig, site, page):
    rig.send([vitals(20, ill=False)], device="left")
    page.goto(f"{site}/#/subjects?name=left")
    expect(page.locator(".tile .state")).to_have_text("ok")
    rig.worker.leave()
    try:
        expect(page.get_by_role("alert")).to_contain_text("Nothing is being monitored")
        expect(page.locator(".tile")).to_contain_text(re.compile("not monitored.*stale"))
        expect(page.locator("#link")).to_have_text("not monitoring")
        go(page, "Overview")
        expect(figure(page, "Devices online").locator(".value")).to_have_text("unknown")
    finally:
        rig.crash()


def test_a_stopped_server_is_not_an_empty_list_and_a_new_token_asks_for_sign_in(rig, page):
    with serving(rig.store, TOKEN) as site:
        page.goto(site)
        sign_in(page)
        expect(page.locator("#link")).to_have_text("live")
    for name in ("Alerts", "Models", "Quarantine"):
        go(page, name)
        expect(page.get_by_role("alert")).to_have_text("Cannot reach the server.")
        expect(page.locator("main")).to_have_text(name, use_inner_text=True)
    with serving(rig.store, f"new-{TOKEN}", urlsplit(site).port):
        sign_in(page, f"new-{TOKEN}")
        expect(page.get_by_role("heading", level=1)).to_have_text("Quarantine")


def test_a_frozen_server_is_stale_within_seconds(dashboard, page):
    process, site = dashboard
    page.goto(site)
    expect(page.locator("#link")).to_have_text("live")
    process.send_signal(signal.SIGSTOP)
    try:
        expect(page.locator("#link")).to_have_text("stale", timeout=9000)
        expect(page.get_by_role("alert")).to_contain_text("may no longer be true")
    finally:
        process.send_signal(signal.SIGCONT)
    expect(page.locator("#link")).to_have_text("live")


def test_twice_acknowledges_one_alert_and_several_are_acknowledged_and_undone(rig, site, page):
    raise_alerts(rig, "twice-1", "twice-2", "twice-3", "twice-4")
    page.goto(f"{site}/#/alerts?name=twice&state=unacknowledged")
    done = page.get_by_role("button", name="Acknowledged")
    box = page.get_by_role("button", name="for twice-4").bounding_box()
    for _ in range(2):
        page.mouse.click(box["x"] + 20, box["y"] + 10)
        expect(done).to_have_count(1)
    page.get_by_role("button", name="for twice-3").focus()
    for _ in range(2):
        page.keyboard.press("Enter")
        expect(done).to_have_count(2)
    page.get_by_label("Select all on this page").check()
    assert acknowledged(rig, "twice") == ["twice-3", "twice-4"]
    page.get_by_role("button", name="Acknowledge 2 selected").click()
    expect(done).to_have_count(4)
    page.get_by_role("button", name="Undo").click()
    expect(done).to_have_count(2)
    assert acknowledged(rig, "twice") == ["twice-3", "twice-4"]


def test_acknowledging_works_with_six_tabs_and_a_failure_stays_on_the_page(rig, site, page):
    raise_alerts(rig, "tabs")
    page.goto(f"{site}/#/alerts?name=tabs")
    page.route("**/acknowledge", lambda route: route.fulfill(status=503), times=1)
    page.get_by_role("button", name="for tabs").click()
    expect(page.locator("#notice")).to_contain_text("Failed to acknowledge 1 alert")
    for _ in range(6):
        # Each is opened by the first, and so shares its process.
        with page.expect_popup() as tab:
            page.evaluate("void open('/#/quarantine')")
        expect(tab.value.locator("#link")).to_have_text("live")
    page.bring_to_front()
    with page.expect_response("**/api/alerts?*"):
        assert acknowledged(rig, "tabs") == []
    expect(page.locator("#notice")).to_contain_text("503")
    page.get_by_role("button", name="Try again").click()
    expect(page.get_by_role("button", name="Acknowledged")).to_be_visible()
    assert acknowledged(rig, "tabs") == ["tabs"]


def test_a_deep_link_survives_sign_in_and_sign_out_ends_only_that_sign_in(rig, page):
    rig.send([vitals(5)], device="linked")
    with serving(rig.store, TOKEN) as site, serving(rig.store, f"other-{TOKEN}") as other:
        page.goto(other)
        sign_in(page, f"other-{TOKEN}")
        expect(page.locator("#link")).to_have_text("live")
        page.goto(f"{site}/#/subjects/{subject_id(rig, 'linked')}")
        sign_in(page, "wrong")
        expect(page.get_by_role("alert")).to_have_text("That is not the token.")
        sign_in(page)
        expect(page.get_by_role("heading", level=1)).to_have_text("linked")
        cookies = page.context.cookies()
        page.get_by_role("button", name="Sign out").click()
        expect(page.get_by_role("button", name="Sign in")).to_be_visible()
        page.context.add_cookies(cookies)
        assert [page.request.get(f"{s}/api/models").status for s in (site, other)] == [401, 200]


def test_models_says_what_training_waits_for_does_and_refuses(new_store, page, monkeypatch):
    rig = Rig(new_store(), lease=3600, method="naive-bayes", budget=1)
    schedule, jobs = Schedule(rig.worker), page.locator("section", has_text="Stream default.")
    monkeypatch.setattr(schedule, "_start", lambda *_: None)
    monkeypatch.setattr("os.nice", lambda _: 0)
    with rig.store, serving(rig.store) as site:
        page.goto(f"{site}/#/models")
        for first, said in enumerate(("120 of the 200 labels", "naive-bayes since .*cold start")):
            rig.send([vitals(120, start=120 * first, seed=first)], first)
            rig.upkeep()
            schedule.poll(time.time())
            expect(jobs).to_contain_text(re.compile(said))
        job = {
            "group_id": 1,
            "reason": "cold start",
            "method": "naive-bayes",
            "budget": 1,
            "seed": 0,
        }
        trainer.retrain(rig.store, **job)
        expect(jobs).to_be_hidden()
        monkeypatch.setattr("sys.stdin", io.StringIO(json.dumps(job | {"url": rig.url})))
        with pytest.raises(SystemExit):
            trainer.main()
        expect(jobs).to_contain_text(re.compile("refused .*: too few new labels"))

        worse = SimpleNamespace(method="mlp", rows=1, history=[])
        with rig.store.write() as db:
            for _ in range(21):
                versions.add(db, 1, worse, b"", promoted=False, reason="schedule")
        expect(page.get_by_role("row", name="turned down")).to_have_count(20)
        expect(page.get_by_role("row", name="serving")).to_contain_text("naive-bayes")


def test_quarantine_counts_repeats_and_one_device_hides_no_other(rig, site, page):
    for _ in range(3):
        rig.now += 1
        rig.deliver((topics.plain_json("default", "bed 7/é"), b"{pulse: 70"))
    rig.now += 1
    rig.deliver(*((topics.plain_json("default", "noisy"), b"{%d" % n) for n in range(210)))
    assert rig.sql("SELECT received_at FROM quarantine WHERE times = 3") == [(rig.now - 1,)]
    page.goto(f"{site}/#/quarantine")
    cells = page.get_by_role("row", name="bed 7/é").get_by_role("cell")
    texts = ["bed 7/é", "^3$", "ago|just now", "JSON", "{pulse: 70"]
    expect(cells).to_have_text([re.compile(text) for text in texts])
    expect(page.get_by_role("row", name="noisy")).to_contain_text("210 different")
    page.get_by_role("link", name="noisy").click()
    expect(page.locator("code").first).to_have_text("{209")
    page.get_by_role("button", name="Next").click()
    expect(page.locator("code").first).to_have_text("{159")


def test_lines_follow_dark_mode_an_unknown_subject_is_named_and_a_rate_is_steady(rig, site, page):
    rig.send([vitals(40)], device="dark")
    page.goto(f"{site}/#/subjects/{subject_id(rig, 'dark')}")
    pulse = strip(page, "pulse")
    expect(pulse.locator("strong")).to_have_text(re.compile(r"\d"))
    assert ink(pulse, 0.2, 0.9, "dark") > 200
    page.emulate_media(color_scheme="dark")
    assert (ink(pulse, 0.2, 0.9, "light") > 200, ink(pulse, 0.2, 0.9, "dark")) == (True, 0)

    page.goto(f"{site}/#/subjects/999")
    expect(page.get_by_role("heading", level=1)).to_have_text("No such subject")

    # Twelve devices each send two readings every other second, and the next minute is known.
    rig.sql("DELETE FROM throughput")
    with rig.store.write() as db:
        for second in range(-70, 60, 2):
            retention.add_throughput(db, time.time() + second, 24, 0.01)
    go(page, "Overview")
    rate = figure(page, "Readings a second").locator(".value")
    expect(rate).to_be_visible()
    for _ in range(2):
        assert rate.inner_text() == "12"
        page.wait_for_event("response")
