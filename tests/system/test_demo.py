import signal
import subprocess

import psutil
import pytest

from tests.support import WEARWIRE, invoke, need, run_json, wait_for
from tests.worker.rig import exported, vitals
from wearwire.mqtt.broker import find_mosquitto
from wearwire.store.database import Store
from wearwire.tables import open_table, write_table


@pytest.mark.parametrize("engine", ["mosquitto", "amqtt"])
def test_the_default_demo_scores_every_held_out_reading(engine, tmp_path):
    need(engine == "amqtt" or find_mosquitto(), "Mosquitto")
    done = run_json("demo", "--once", "--budget", 2, "--engine", engine, "--dir", tmp_path)
    assert done["sent"] == done["receipted"] == done["readings"] == done["predictions"] == 170
    assert (done["broker"], done["batch_auc"] > 0.95, done["compression_ratio"] > 2) == (
        engine,
        True,
        True,
    )
    table = open_table("breast-cancer").read()
    with Store(f"sqlite:///{tmp_path / 'wearwire.db'}") as store:
        stored = exported(store, "readings")

    def rows(batch):
        return set(zip(*(batch.texts(name) for name in table.schema.names), strict=True))

    assert len(rows(stored) & rows(table)) == 170
    again = invoke("demo", "--once", "--dir", tmp_path)
    assert (again.exit_code, "earlier run" in again.stderr) == (2, True)


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_a_live_demo_leaves_no_process_behind(ending, tmp_path):
    command = [*WEARWIRE, "demo", "ward", "--method", "naive-bayes", "--dir", tmp_path]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as demo:
        assert any("predictions" in line for line in demo.stderr)
        family = psutil.Process(demo.pid).children(recursive=True)
        demo.send_signal(ending)
        summary = demo.stdout.read()
    assert len(family) >= 3
    wait_for(lambda: not any(p.is_running() and p.status() != psutil.STATUS_ZOMBIE for p in family))
    assert ("readings sent" in summary and demo.returncode == 0) or ending == signal.SIGKILL


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["absent.csv"], "absent.csv"),
        (["--label", "nope"], "nope"),
        (["{}", "--label", "state"], "class"),
    ],
)
def test_bad_input_gets_one_message(arguments, message, tmp_path):
    write_table(file := tmp_path / "one.csv", [vitals(30, ill=False)])
    result = invoke("demo", "--once", *(word.format(file) for word in arguments))
    assert (result.exit_code, message in result.stderr) == (2, True), result.stderr
