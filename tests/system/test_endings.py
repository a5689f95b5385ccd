"""A command that is cut short says why in one line."""

import signal
import subprocess
import sys

import pytest

SCRIPT = """import os, signal, sys, threading
import duckdb, joblib, numpy
from wearwire.cli import __main__, status
status.command.callback = lambda **_: {}
sys.argv[1:] = ["status"]
__main__.main()"""
ENDLESS_QUERY = """(
    db := duckdb.connect(config=dict(threads=1)),
    threading.Timer(0.3, os.kill, [os.getpid(), signal.{}]).start(),
    db.execute("SELECT sum(hash(range)) FROM range(1e15::BIGINT)").fetchall(),
)"""


@pytest.mark.parametrize(
    ("work", "status", "message"),
    [
        (ENDLESS_QUERY.format("SIGINT"), 130, "interrupted"),
        (ENDLESS_QUERY.format("SIGTERM"), 130, "interrupted"),
        ("numpy.empty(2**56)", 2, "ran out of memory"),
        ("joblib.Parallel(2)([joblib.delayed(signal.raise_signal)(9)])", 2, "lack of memory"),
    ],
    ids=["ctrl-c", "sigterm", "allocation", "killed job"],
)
def test_no_traceback(work, status, message):
    done = subprocess.run(
        [sys.executable, "-c", SCRIPT.format(work)],
        capture_output=True,
        text=True,
        timeout=60,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    assert (done.returncode, message in done.stderr) == (status, True), done.stderr
    assert "Traceback" not in done.stderr
