"""`replay --model`, and `tradeoff`, which says what that will send."""

import json
from dataclasses import replace

import numpy as np
import pytest
from click.testing import CliRunner

import wearwire.api as ww
from tests.device.test_scoring import included
from tests.receipting import Receipter, client
from tests.replay.test_fleet import play, play_until
from wearwire.cli.main import wearwire
from wearwire.replay.choices import publish_bytes
from wearwire.replay.plan import Plan
from wearwire.replay.radios import RADIOS
from wearwire.wire.errors import DataError


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Three wearers at 1 Hz, each with three episodes of a high pulse, and a model of them."""
    folder, rng = tmp_path_factory.mktemp("wearers"), np.random.default_rng(0)
    lines = ["subject,time,pulse,ill"]
    for name in "abc":
        for t in range(1200):
            ill = 300 <= t % 400 < 330
            lines.append(f"{name},{t},{rng.normal(70 + 40 * ill, 5):.2f},{int(ill)}")
    (folder / "data.csv").write_text("\n".join(lines))
    ww.train(folder / "data.csv", "logistic", window=4, stride=1).save(folder / "m")
    return folder


def test_a_replay_sends_the_bytes_that_tradeoff_says(mosquitto, folder):
    data = ww.load(folder / "data.csv")
    result = ww.tradeoff(data, folder / "m", send="events", batch_seconds=100, max_error=0.5)
    said = result.results[-1]
    plan = Plan(model=folder / "m", send="events", batch_rows=100, max_error=0.5)
    topics = "wearwire/+/up/+/+", "wearwire/+/down/+"
    with client(mosquitto, *topics) as listener, Receipter().at(mosquitto):
        tally = play(data.table, mosquitto, plan)
    assert tally.frame_bytes < said["wire_bytes"] <= tally.wire_bytes
    heard = sum(publish_bytes(topic, len(payload)) for topic, payload in set(listener.heard))
    assert heard == pytest.approx(said["bytes"], rel=0.05)
    assert tally.summary()["device_withheld"] == round(3600 * (1 - said["share_sent"]))


def test_an_interrupted_replay_goes_on_with_the_same_choices(mosquitto, folder, tmp_path):
    table = ww.load(folder / "data.csv").table
    plan = Plan(model=folder / "m", send="events", batch_rows=20, spool=tmp_path / "spool")
    whole, resumed = Receipter(), Receipter()
    with whole.at(mosquitto):
        play(table, mosquitto, replace(plan, spool=None))
    with resumed.at(mosquitto):
        slow = replace(plan, speed=200.0)
        play_until(lambda tally: tally.on_device["scored"] > 900, table, mosquitto, slow)
        with pytest.raises(DataError, match="--send"):
            play(table, mosquitto, replace(plan, send="risks"))
        assert 0 < play(table, mosquitto, plan).on_device["scored"] < 2700
    for name, expected in whole.readings().items():
        found = resumed.readings()[name]
        assert included([found]).tolist() == included([expected]).tolist()
        assert found.take(found["withheld"] < 0) == expected.take(expected["withheld"] < 0)


def test_the_table(folder, tmp_path):
    arguments = ["tradeoff", str(folder / "data.csv"), "--model", str(folder / "m"), "--json"]
    arguments += ["--batch-seconds", "20", "--batch-seconds", "100", "--radio", "mine=0,0,1000"]
    done = CliRunner().invoke(wearwire, [*arguments, "--plot", str(tmp_path / "p.svg")])
    assert done.exit_code == 0, done.output
    found = json.loads(done.stdout)
    rows = {(row["send"], row["batch_seconds"]): row for row in found["results"]}
    cloud, whole, events, risks = (rows[way, 100] for way in ("cloud", "all", "events", "risks"))
    assert (
        found["events"] == cloud["caught"] == events["caught_with_signal"] == risks["caught"] == 9
    )
    assert risks["caught_with_signal"] == 0
    assert events["bytes_per_hour"] < cloud["bytes_per_hour"] < whole["bytes_per_hour"]
    assert (events["unbeaten"], whole["unbeaten"]) == (True, False)
    assert cloud["wakeups_per_hour"] == 36
    # Episodes begin as a batch does.
    assert (rows["cloud", 20]["delay_seconds"], cloud["delay_seconds"]) == (19, 99)
    # 200 mAh at 3.7 V is 740 mWh.
    assert cloud["estimated_battery_days"]["mine"] == pytest.approx(740 / 24)
    assert "events" in (tmp_path / "p.svg").read_text()


def test_of_unrelated_rows_only_the_suspicious_are_sent():
    model = ww.train("breast-cancer", "naive-bayes")
    [row] = ww.tradeoff("breast-cancer", model, send="events", batch_seconds=60).results
    assert round(569 * row["share_sent"]) == row["caught"] + row["false_alerts"] < 300


def test_a_long_table_is_sampled_from_start_to_end(tmp_path):
    rng, table = np.random.default_rng(0), tmp_path / "sorted.csv"
    ill = np.arange(20_000) >= 15_000
    lines = (f"{rng.normal(70 + 30 * sick, 5):.3f},{int(sick)}" for sick in ill)
    table.write_text("\n".join(["pulse,label", *lines]))
    model = ww.train(table, "naive-bayes")
    found = ww.tradeoff(table, model, send="risks", batch_seconds=1).to_dict()
    assert found["rows"] == 6_000
    assert found["events"] == pytest.approx(1_500, abs=2)


def test_one_lte_m_wake_up_costs_as_much_as_some_kilobytes():
    assert 6_000 < RADIOS["LTE-M"].wakeup_mj * 1e3 / RADIOS["LTE-M"].byte_uj < 14_000


@pytest.mark.parametrize(
    "options", [{"send": "some"}, {"radio": "x=1,2"}, {"batch_seconds": 0}, {"context": -1}]
)
def test_bad_options_are_named(folder, options):
    with pytest.raises(DataError, match="--" + next(iter(options)).replace("_", "-")):
        ww.tradeoff(folder / "data.csv", folder / "m", **options)
