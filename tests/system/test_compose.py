"""The compose file, on a model of the engine that runs its commands as local processes."""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import urllib.request
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.databases import Postgres
from tests.recordings.made import counts, write_wfdb
from tests.support import ROOT, free_port, need, wait_for
from tests.system.volumes import Volumes, user_of
from tests.worker.rig import exported, vitals
from wearwire.mqtt.broker import find_mosquitto
from wearwire.store.database import Store
from wearwire.tables import write_table


def services(**variables):
    program = need(shutil.which("docker-compose"), "docker-compose")
    command = [program, "config", "--format", "json"]
    done = subprocess.run(
        command, cwd=ROOT, env=os.environ | variables, capture_output=True, check=True
    )
    return json.loads(done.stdout.replace(b"$$", b"$"))["services"]


def test_ports_are_published_on_loopback_and_images_drop_root():
    found = services()
    assert {port["host_ip"] for s in found.values() for port in s.get("ports", ())} == {"127.0.0.1"}
    assert all("healthcheck" in found[name] for name in ("broker", "db", "worker", "dashboard"))
    # PostgreSQL's entry point reads its password as root, and then becomes another user.
    assert [name for name, service in found.items() if user_of(service) == 0] == ["db"]


def test_no_port_is_fixed_and_no_check_needs_engine_25():
    found = services(WEARWIRE_MQTT_PORT="11883", WEARWIRE_DASHBOARD_PORT="18050")
    published = {port["published"] for s in found.values() for port in s.get("ports", ())}
    assert published == {"11883", "18050"}
    assert "published" not in services()["broker"]["ports"][0]
    assert not any("start_interval" in s.get("healthcheck", {}) for s in found.values())


def test_a_working_dir_inside_a_new_volume_would_give_it_to_root(tmp_path):
    found = services()
    found["broker"]["working_dir"] = "/secrets/broker"
    with pytest.raises(PermissionError, match="10001 cannot write"):
        Volumes(tmp_path, found).admit(found["secrets"])


class Host:
    """Stands in for the engine: volumes are folders, and each service's port is a free one."""

    def __init__(self, stack, folder, found):
        self.stack, self.folder, self.services = stack, folder, found
        self.ports = {"1883": free_port(), "8050": free_port(), "5432": None}
        self.volumes = Volumes(folder, found)

    def local(self, service, text):
        for mount in service.get("volumes", ()):
            source = mount["source"] if mount["type"] == "bind" else self.folder / mount["source"]
            target = re.escape(os.path.normpath(mount["target"]))
            text = re.sub(rf"(?<!\S){target}", str(source), text.replace("/data//", "/data/"))
        text = re.sub(r"\b(broker|db)(?=:\d)|0\.0\.0\.0", "127.0.0.1", text)
        return re.sub(r"\b(1883|8050|5432)\b", lambda port: str(self.ports[port[0]]), text)

    def start(self, name, command=None):
        service = self.services[name]
        self.volumes.admit(service)
        variables = service.get("environment", {}).items()
        path = [Path(sys.executable).parent, Path(find_mosquitto()).parent, os.environ["PATH"]]
        environment = os.environ | {"PATH": os.pathsep.join(map(str, path))}
        environment |= {key: self.local(service, value) for key, value in variables if value}
        arguments = [self.local(service, word) for word in command or service["command"]]
        folder = self.local(service, service.get("working_dir", str(self.folder)))
        process = self.stack.enter_context(subprocess.Popen(arguments, env=environment, cwd=folder))
        self.stack.callback(process.terminate)
        return process

    def wait_until_healthy(self, name):
        check = self.services[name]["healthcheck"]["test"][1:]
        wait_for(lambda: self.start(name, check).wait() == 0, 120)

    def up(self):
        assert self.start("secrets").wait() == 0
        self.volumes.admit(db := self.services["db"])
        password = (
            Path(self.local(db, db["environment"]["POSTGRES_PASSWORD_FILE"])).read_text().strip()
        )
        server = Postgres(self.stack.enter_context(tempfile.TemporaryDirectory()), password)
        self.stack.callback(server.crash)
        self.ports["5432"] = server.port
        server.new_database(db["environment"]["POSTGRES_DB"])
        mount = self.services["broker"]["volumes"][1]
        listener = f"user root\nlistener {self.ports['1883']} 127.0.0.1"
        settings = Path(mount["source"]).read_text().replace("listener 1883", listener)
        mount["source"] = self.folder / "mosquitto.conf"
        mount["source"].write_text(settings)
        for name in ("broker", "worker", "dashboard"):
            self.start(name)
            self.wait_until_healthy(name)
        url = f"postgresql://wearwire:{password}@127.0.0.1:{server.port}/wearwire"
        return self.start("fleet"), self.stack.enter_context(Store(url))

    def up_again(self, found):
        """Compose replaces only the services whose settings changed, so the broker runs on."""
        self.services = found
        assert self.start("secrets").wait() == 0
        return self.start("fleet")


@pytest.fixture
def host(tmp_path):
    need(find_mosquitto(), "Mosquitto")
    need(shutil.which("nc"), "netcat")
    with ExitStack() as stack:
        yield lambda **variables: Host(stack, tmp_path, services(**variables))


def test_a_cold_worker_trains_while_readings_flow_and_swaps_the_model_in(host):
    running = host()
    fleet, store = running.up()

    def versions():
        return exported(store, "predictions").texts("model_version").tolist()

    seen = wait_for(lambda: "1" in (found := versions()) and found, 240)
    assert fleet.poll() is None
    token = (running.folder / "secrets" / "dashboard.secret").read_text().strip()
    address = f"http://127.0.0.1:{running.ports['8050']}/api/models"
    with urllib.request.urlopen(
        urllib.request.Request(address, headers={"Authorization": f"Bearer {token}"})
    ) as page:
        model = json.load(page)["models"][-1]
    assert (model["method"], model["reason"]) == ("bfo-cnn-gru", "cold start")
    assert len(model["history"]) > 10
    # More readings were scored before the swap than the model had trained on.
    assert seen.index("1") > model["rows"]


def test_one_variable_points_the_fleet_at_a_users_file_and_then_at_another(host, tmp_path):
    write_table(file := tmp_path / "my vitals.csv", [vitals(40)])
    running = host(WEARWIRE_DATA=str(file))
    fleet, store = running.up()
    assert fleet.wait(120) == 0
    assert exported(store, "readings")["pulse"].tolist() == vitals(40)["pulse"].tolist()

    rows = "".join(f"bed-{n % 2},{60 + n},{n % 3 == 0}\n" for n in range(20))
    (other := tmp_path / "beds.csv").write_text(f"bed,pulse,ill\n{rows}")
    changed = services(WEARWIRE_DATA=str(other), WEARWIRE_OPTIONS="--subject bed")
    assert running.up_again(changed).wait(120) == 0
    assert exported(store, "readings").texts("device").tolist().count("bed-1") == 10

    for name in ("101", "102"):
        write_wfdb(tmp_path / "records", name, {"MLII": counts(720)}, rate=360)
    assert running.up_again(services(WEARWIRE_DATA=str(tmp_path / "records"))).wait(120) == 0
    readings = exported(store, "readings")
    sent = readings["MLII"][readings.texts("device") == "102"]
    assert sent.tolist() == ((counts(720) - 3) / 200).tolist()
