import json
import signal
import subprocess

import pytest

from tests.receipting import Receipter
from tests.support import WEARWIRE, free_port, invoke, invoke_json, wait_for
from wearwire.tables import open_table
from wearwire.wire.batch import Batch
from wearwire.wire.frame import uses_lzma


def test_a_replay_that_is_killed_or_terminated_resumes_exactly(mosquitto, tmp_path):
    data = tmp_path / "data.csv"
    data.write_text("x,ill\n" + "".join(f"{n}.5,{n % 2}\n" for n in range(20_000)))
    arguments = ["replay", data, "--broker", mosquitto.url, "--spool", tmp_path, "--devices", "3"]
    worker = Receipter()
    with worker.at(mosquitto):
        for ending in (signal.SIGKILL, signal.SIGTERM):
            enough = len(worker.frames) + 10
            command = [*WEARWIRE, *arguments, "--rate", "2000", "--json"]
            with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
                try:
                    wait_for(lambda: len(worker.frames) >= enough)  # noqa: B023
                finally:
                    process.send_signal(ending)
                output = process.stdout.read()
        assert (process.returncode, json.loads(output)["finished"]) == (130, False)
        result = invoke_json(*arguments, "--speed", "max")
    assert result["finished"]
    assert 0 < result["earlier"] == 20_000 - result["receipted"]
    values = Batch.concat(list(worker.readings().values()))["x"]
    assert sorted(values) == [n + 0.5 for n in range(20_000)]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--speed", "fast"], "neither a number nor max"),
        (["--devices", "0"], "--devices is above 0"),
        (["--devices", 10**10], "may open at most"),
        (["--no-label", "--label-delay", "1"], "need a label"),
    ],
)
def test_a_bad_replay_option_is_exit_2(options, cause):
    url = f"mqtt://127.0.0.1:{free_port()}"
    result = invoke("replay", "breast-cancer", "--broker", url, *options)
    assert (result.exit_code, cause in result.stderr) == (2, True)


def test_the_ward_has_a_bed_for_each_device_and_keeps_real_time(mosquitto, tmp_path):
    fleet, worker = ["ward", "--devices", "30"], Receipter()
    names = invoke_json("credentials", "issue", *fleet, "--dir", tmp_path / "secrets")["issued"]
    options = ["--broker", mosquitto.url, "--spool", tmp_path, "--batch-age", "0", "--json"]
    command = [*WEARWIRE, "replay", *fleet, *options]
    with worker.at(mosquitto), subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        try:
            wait_for(lambda: len({key[1] for key in list(worker.frames)}) == 30)
        finally:
            process.send_signal(signal.SIGINT)
        result = json.loads(process.stdout.read())
    assert sorted(worker.readings()) == sorted(names)
    assert result["sent"] <= 30 * (result["seconds"] + 1)


def send_labels(text, broker, folder, *options):
    (folder / "labels.csv").write_text(text)
    worker = Receipter()
    with worker.at(broker):
        result = invoke_json("label", folder / "labels.csv", "--broker", broker.url, *options)
    labels = worker.readings("labels")["labeller"]
    cells = [labels.texts(name) for name in labels.schema.names]
    return result, [",".join(cell or "" for cell in row) for row in zip(*cells, strict=True)]


def test_labels_name_readings_or_ranges_and_a_blank_is_skipped(mosquitto, tmp_path):
    text = """device,epoch,seq,row,subject,start,end,risk,label
01,4000000000,2,0,01,,,0.5,1
1,7,0,63,,,,0.1,0
1,7,0,62,,,,0.1,
,,,,007,1500,,0.2,1
"""
    result, sent = send_labels(text, mosquitto, tmp_path, "--time-unit", "ms")
    assert result == {"sent": 3, "receipted": 3, "rejected": 0, "skipped": 1}
    assert sent == ["01,4000000000,2,0,,,,,1", "1,7,0,63,,,,,0", ",,,,007,,1.5,,1"]
    assert send_labels(text, mosquitto, tmp_path, "--withdraw")[1][2] == "1,7,0,62,,,,,"


def test_an_export_is_labelled_by_its_own_ids_and_not_the_datas_namesakes(mosquitto, tmp_path):
    text = "stream,_device,epoch,seq,_row,device,row,label\ndefault,ann,7,2,0,watch,41,ill\n"
    assert send_labels(text, mosquitto, tmp_path)[1] == ["ann,7,2,0,,,,,ill"]


def test_a_range_may_be_given_in_dates(mosquitto, tmp_path):
    text = "subject,start,end,result\nann,1970-01-02T00:00:00Z,1970-01-03T00:00:00Z,ill\n"
    _, sent = send_labels(text, mosquitto, tmp_path, "--label", "result")
    assert sent == [",,,,ann,,86400,172800,ill"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("subject,result\nann,ill\n", "no column 'label'"),
        ("device,seq,label\nann,1,ill\n", "needs the columns"),
        ("stream,subject,label\nicu,bo,\nicu,ann,ill\n", "row 2: its stream is not 'default'"),
        ("subject,time,label\nann,5,ill\n", "given by start and end"),
        ("subject,start,end,label\nann,1,2,ill\nann,9,2,ill\n", "row 2: start is after end"),
        ("subject,device,epoch,seq,row,label\nann,ann,1,1,,ill\n", "row 1: a reading needs all"),
        ("device,epoch,seq,row,label\nann,1,1.5,0,ill\n", "seq is not a whole number"),
    ],
)
def test_a_bad_label_file_is_refused_before_anything_is_sent(tmp_path, text, cause):
    (tmp_path / "labels.csv").write_text(text)
    result = invoke("label", tmp_path / "labels.csv", "--broker", f"mqtt://127.0.0.1:{free_port()}")
    assert (result.exit_code, cause in result.stderr) == (2, True), result.stderr


@pytest.mark.parametrize(("codec", "share"), [("lzma", 1), ("plain", 0)])
def test_a_replay_reports_its_share_of_lzma_and_keeps_its_bound(mosquitto, codec, share):
    options = ["--broker", mosquitto.url, "--codec", codec, "--max-error", "mean_area=5"]
    with (worker := Receipter()).at(mosquitto):
        result = invoke_json("replay", "breast-cancer", *options)
    assert result["lzma_share"] == share
    assert {uses_lzma(frame) for frame in worker.frames.values()} == {share}
    [sent], exact = worker.readings().values(), open_table("breast-cancer").read()
    assert sent.schema["mean_area"].max_error == 5
    assert 4 < abs(sent["mean_area"] - exact["mean_area"]).max() <= 5
    assert sent["mean_radius"].tolist() == exact["mean_radius"].tolist()
