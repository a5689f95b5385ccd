import shutil
import time

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support import need
from tests.worker.rig import Rig, save_model, vitals
from wearwire.processes.commands import child

expect.set_options(timeout=30_000)


@pytest.fixture(scope="session")
def vitals_model(tmp_path_factory):
    save_model(path := tmp_path_factory.mktemp("vitals") / "model", vitals(300))
    return path


@pytest.fixture(scope="module", params=["sqlite", "postgresql"])
def new_store(request, tmp_path_factory):
    """Makes the address of an empty store, on each database in turn."""
    if request.param == "sqlite":
        return lambda: f"sqlite:///{tmp_path_factory.mktemp('store') / 'store.db'}"
    return request.getfixturevalue("postgres").new_schema


@pytest.fixture(scope="module")
def rig(new_store, vitals_model):
    """A store that a module's tests share, so each has devices of its own."""
    rig = Rig(new_store(), model=vitals_model, alert_threshold=0.5, lease=3600, blend=False)
    rig.now = time.time()
    with rig.store:
        yield rig


@pytest.fixture(scope="module")
def dashboard(rig):
    with child("dashboard", "--db", rig.url, "--port", 0) as running:
        yield running.process, running.ready()["url"]


@pytest.fixture(scope="module")
def site(dashboard):
    return dashboard[1]


# Playwright keeps an event loop running in this thread, so it must not outlive the module.
@pytest.fixture(scope="module")
def tab():
    """Tests share one tab, since opening one costs more than most of them do."""
    program = need(shutil.which("chromium") or shutil.which("chromium-browser"), "Chromium")
    with sync_playwright() as playwright:
        options = ["--disable-quic", "--disable-gpu", "--disable-site-isolation-trials"]
        browser = playwright.chromium.launch(executable_path=program, args=options)
        page, trouble = browser.new_context(has_touch=True).new_page(), []
        page.on("pageerror", trouble.append)
        page.on("dialog", trouble.append)
        page.on("console", lambda said: "Content Security" in said.text and trouble.append(said))
        page.on("request", lambda r: r.url.startswith("http://127.0.0.1:") or trouble.append(r.url))
        yield page, trouble
        browser.close()


@pytest.fixture
def page(tab):
    """A test fails on an error in a script, a dialog, or a request to another host."""
    page, trouble = tab
    trouble.clear()
    page.set_viewport_size({"width": 800, "height": 800})
    page.emulate_media(color_scheme="light")
    yield page
    for other in page.context.pages[1:]:
        other.close()
    assert trouble == []
