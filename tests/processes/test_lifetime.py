import signal
import subprocess
import sys
from types import SimpleNamespace
from unittest.mock import Mock

import psutil
import pytest

from tests.support import wait_for
from wearwire.mqtt import broker
from wearwire.processes.commands import standby
from wearwire.processes.lifetime import child_process

PARENT = """import pathlib, sys, time
from wearwire.processes.lifetime import child_process
with child_process(["sleep", "600"], temporary=pathlib.Path(sys.argv[1])):
    print(flush=True)
    time.sleep(600)"""


def ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_any_program_ends_with_a_killed_parent_and_its_folder_goes(tmp_path):
    (folder := tmp_path / "settings").mkdir()
    with subprocess.Popen([sys.executable, "-c", PARENT, folder], stdout=subprocess.PIPE) as parent:
        parent.stdout.readline()
        family = psutil.Process(parent.pid).children()
        parent.kill()
    assert len(family) == 2
    wait_for(lambda: all(map(ended, family)))
    assert not folder.exists()


@pytest.mark.parametrize(
    ("handler", "grace", "status"), [("SIG_DFL", 60, -15), ("SIG_IGN", 0.1, -9), ("SIG_DFL", 0, -9)]
)
def test_a_child_is_asked_to_stop_and_then_made_to(handler, grace, status):
    script = f"from signal import *; signal(SIGTERM, {handler}); print(flush=True); pause()"
    with child_process([sys.executable, "-c", script], grace=grace, stdout=subprocess.PIPE) as one:
        one.stdout.readline()
    assert one.returncode == status


def test_no_thread_waits_on_input_while_a_child_imports(tmp_path, monkeypatch):
    """On Windows such a thread hangs the import of numpy."""
    (tmp_path / "probe.py").write_text("import threading as t; print(t.active_count(), flush=True)")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    with standby("status", "probe") as waiting:
        assert waiting.process.stdout.readline() == b"1\n"


def test_without_sighup_mosquitto_is_reloaded_by_its_named_event(monkeypatch):
    kernel = Mock()
    monkeypatch.delattr(signal, "SIGHUP")
    monkeypatch.setattr(broker, "sys", SimpleNamespace(platform="win32"))
    monkeypatch.setattr(broker.ctypes, "windll", SimpleNamespace(kernel32=kernel), raising=False)
    broker._reload(SimpleNamespace(pid=42))
    kernel.OpenEventW.assert_called_once_with(2, False, "mosq42_reload")
    kernel.SetEvent.assert_called_once_with(kernel.OpenEventW.return_value)
