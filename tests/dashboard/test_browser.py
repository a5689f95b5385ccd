import shutil
from dataclasses import replace

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support import need
from tests.worker.rig import SCHEMA, Rig, activities, cut, vitals
from wearwire.wire import topics
from wearwire.wire.batch import Batch
from wearwire.wire.schema import Column, Role

HOSTILE = "<img src=x onerror=alert(1)><script>alert(2)</script>"
expect.set_options(timeout=30_000)


@pytest.fixture
def page(site):
    program = need(shutil.which("chromium") or shutil.which("chromium-browser"), "Chromium")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=["--disable-quic"])
        page, trouble = browser.new_page(), []
        page.on("pageerror", trouble.append)
        page.on("dialog", trouble.append)
        page.on("console", lambda message: message.type == "error" and trouble.append(message.text))
        page.on(
            "request", lambda request: request.url.startswith(site) or trouble.append(request.url)
        )
        page.goto(site)
        yield page
        browser.close()
    assert trouble == []


def test_values_change_a_subject_opens_and_an_alert_is_acknowledged_by_keyboard(rig, page):
    stored = page.locator(".card", has_text="Readings stored").locator(".value")
    expect(stored).to_have_text("0")
    rig.send([vitals(30, ill=False)])
    expect(stored).to_have_text("30")
    rig.send([vitals(12, ill=True)], device=HOSTILE)
    rig.deliver((topics.up("default", "bed-9"), b"garbage"))
    expect(stored).to_have_text("42")

    page.get_by_role("link", name="Subjects").press("Enter")
    expect(page.locator("tbody a")).to_have_text([HOSTILE, "bed-1"])
    page.get_by_role("link", name=HOSTILE).press("Enter")
    expect(page.get_by_role("heading", level=1)).to_have_text(HOSTILE)
    expect(page.locator("canvas")).to_have_count(3)

    button = page.get_by_role("button", name="Acknowledge alert")
    button.focus()
    rig.send([vitals(1, start=12, ill=True)], first=1, device=HOSTILE)
    page.wait_for_timeout(1500)
    page.keyboard.press("Enter")
    expect(page.get_by_role("cell", name="acknowledged", exact=True)).to_be_visible()
    alerts = rig.table("alerts")
    assert not alerts.missing("acknowledged_at")[alerts["subject"] == HOSTILE].any()

    page.set_viewport_size({"width": 360, "height": 740})
    pages = {
        "Quarantine": "bed-9",
        "Models": "logistic",
        "Alerts": HOSTILE,
        "Overview": "Served risk",
    }
    for name, shown in pages.items():
        page.get_by_role("link", name=name).first.click()
        expect(page.locator("main")).to_contain_text(shown)
        assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_the_largest_numbers_leave_every_page_live(rig, page):
    sent = vitals(4, ill=[False, True, False, True])
    schema = replace(SCHEMA, columns=(Column("t", role=Role.TIME), *SCHEMA.columns[1:]))
    extremes = np.array([-1e308, 0, 1e308, 1.7e308])
    rig.send([Batch(schema, (extremes, sent["pulse"], extremes, sent["state"]))])
    expect(page.locator("main")).to_contain_text("Alerts caught")
    page.get_by_role("link", name="Subjects").click()
    page.get_by_role("link", name="bed-1").click()
    expect(page.locator("canvas")).to_have_count(3)
    page.get_by_role("link", name="Overview").click()
    expect(page.locator("main")).to_contain_text("Served risk")


def test_three_classes_are_not_drawn_as_a_risk(rig, page):
    cold = Rig(rig.url)
    with cold.store:
        with rig.store.write() as db:
            rig.worker.lease.give_up(db)
        cold.upkeep()
        cold.send(cut(activities([0, 1, 2] * 30, noise=1), 10))
    expect(page.get_by_role("row", name="walk")).to_be_visible()
    expect(page.get_by_role("columnheader")).to_have_text(
        ["Class", "Sensitivity", "Precision", "AUC"]
    )
    page.get_by_role("link", name="Subjects").click()
    expect(page.get_by_role("cell", name="run, probability 0.")).to_be_visible()
    expect(page.locator("progress")).to_have_count(0)
    page.get_by_role("link", name="bed-1").click()
    expect(page.get_by_role("heading", name="Predicted class and its probability")).to_be_visible()
    expect(page.locator("main")).not_to_contain_text("risk", ignore_case=True)
