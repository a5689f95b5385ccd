"""What tests in several folders need."""

import json
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
WEARWIRE = [sys.executable, "-m", "wearwire.cli"]


def need(found, what):
    """Skip without an outside program, except in CI, which must have installed it."""
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{what} is not installed")
    return found


def real_data(name):
    """A public data set from the folder in WEARWIRE_TEST_DATA; the project ships none of them."""
    folder = os.environ.get("WEARWIRE_TEST_DATA")
    if not folder or not (Path(folder) / name).exists():
        pytest.skip(f"{name} is not in the folder that WEARWIRE_TEST_DATA names")
    return Path(folder) / name


def invoke(*args):
    """Run a command in this process, which is quick. Returns click's result."""
    from click.testing import CliRunner

    from wearwire.cli.main import wearwire

    return CliRunner().invoke(wearwire, [str(arg) for arg in args], catch_exceptions=False)


def invoke_json(*args):
    result = invoke(*args, "--json")
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout)


def run_json(*args, timeout=240, **options):
    """Run a command as a process of its own, and return what --json printed."""
    command = [*WEARWIRE, *map(str, args), "--json"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=timeout, **options)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def wait_for(condition, timeout=60):
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, f"still false after {timeout} s"
        time.sleep(0.05)
    return result
