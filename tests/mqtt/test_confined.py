"""A Mosquitto that may not read its settings, as under Ubuntu's AppArmor profile."""

import os

import pytest

from wearwire.mqtt import broker, credentials
from wearwire.wire.errors import WearwireError


@pytest.fixture(autouse=True)
def confined(tmp_path, monkeypatch):
    program = tmp_path / "mosquitto"
    program.write_text('#!/bin/sh\necho "Error: Unable to open config file $2." >&2\nexit 3\n')
    program.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.setattr(broker, "APPARMOR_PROFILES", tmp_path)


def test_an_open_broker_goes_on_with_amqtt(caplog):
    with broker.local_broker() as running:
        assert (running.engine, running.process.poll()) == ("amqtt", None)
    assert "Unable to open config file" in caplog.text


def test_one_that_needs_mosquitto_names_the_cause(tmp_path):
    credentials.issue(tmp_path / "credentials", [("worker", "worker")])
    for needs in ({"credentials": tmp_path / "credentials"}, {"engine": "mosquitto"}):
        with pytest.raises(WearwireError, match=r"Unable to open.*AppArmor.*local/mosquitto"):
            broker.local_broker(**needs).__enter__()
