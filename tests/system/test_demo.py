import os
import signal
import socket
import subprocess

import numpy as np
import psutil
import pytest

from tests.support import WEARWIRE, invoke, invoke_json, need, run_json, wait_for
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
        summary, log = demo.stdout.read(), demo.stderr.read()
    assert len(family) >= 3
    assert "--spool" not in log
    wait_for(lambda: not any(p.is_running() and p.status() != psutil.STATUS_ZOMBIE for p in family))
    assert ("readings sent" in summary and demo.returncode == 0) or ending == signal.SIGKILL


def test_a_patient_is_held_out_whole_and_the_kept_model_agrees_with_the_worker(tmp_path):
    rng = np.random.default_rng(0)
    lines = (
        f"{n},{n % 20},{0 if n % 7 == 0 else rng.normal(70 + 9 * (n % 2), 5):.2f},{n % 2}\n"
        for n in range(100)
    )
    (file := tmp_path / "visits.csv").write_text("visit,patient_id,pulse,ill\n" + "".join(lines))
    options = "--missing", "pulse=0", "--method", "logistic", "--dir", tmp_path
    run_json("demo", file, "--once", *options)
    with Store(f"sqlite:///{tmp_path / 'wearwire.db'}") as store:
        stored, served = exported(store, "readings"), exported(store, "predictions")
    assert set(np.unique(stored["patient_id"], return_counts=True)[1]) == {5}
    invoke_json("predict", tmp_path / "model.wearwire", file, "--out", out := tmp_path / "out.csv")
    risks = open_table(out).read()["risk"]
    assert stored.missing("pulse").any()
    assert risks[stored["visit"]] == pytest.approx(served["batch_risk"])


def test_a_port_that_is_taken_is_refused_before_training():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = invoke("demo", "--port", taken.getsockname()[1])
    assert (result.exit_code, "Training" in result.stderr) == (2, False)
    assert "--port" in result.stderr


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGHUP])
def test_a_signal_in_training_leaves_no_temporary_folder(ending, tmp_path):
    with subprocess.Popen(
        [*WEARWIRE, "demo"],
        env=os.environ | {"TMPDIR": str(tmp_path)},
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(ending, signal.SIG_DFL),
    ) as demo:
        try:
            assert any("shuffled" in line for line in demo.stderr)
            assert list(tmp_path.glob("wearwire-*"))
            demo.send_signal(ending)
            said = demo.communicate(timeout=60)[1]
        finally:
            demo.kill()
    assert (demo.returncode, "Traceback" in said) == (130, False), said
    assert not list(tmp_path.glob("wearwire-*"))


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
