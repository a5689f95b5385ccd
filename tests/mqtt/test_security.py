import asyncio
import stat
import subprocess
from importlib.resources import files

import pytest
import trustme

from tests.receipting import Receipter, client
from tests.support import free_port, invoke, invoke_json, need, wait_for
from wearwire.device import Device
from wearwire.mqtt import credentials
from wearwire.mqtt.broker import RunningBroker, find_mosquitto, local_broker
from wearwire.mqtt.link import Endpoint, Link
from wearwire.wire import topics
from wearwire.wire.errors import DataError, WearwireError

ODD = "bed 7/+:#é%u"
EVERYONE = ["--device=ann", "--device=bob", f"--device={ODD}", "--worker=worker-1"]
EVERYONE += ["--labeller=labeller", "--observer=observer"]


@pytest.fixture
def folder(tmp_path):
    need(find_mosquitto(), "Mosquitto")
    invoke_json("credentials", "issue", "--dir", tmp_path / "my secrets", *EVERYONE)
    return tmp_path / "my secrets"


@pytest.fixture
def broker(folder):
    with local_broker(credentials=folder) as running:
        yield running


def login(folder, name):
    return topics.level(name), credentials.read_password(credentials.client_file(folder, name))


def connect(url, username=None, password=None, ca_file=None, **certificate):
    """Returns once the broker has accepted the link, and raises if either side refuses."""

    async def run():
        endpoint = Endpoint.parse(
            url, username=username, password=password, ca_file=ca_file, **certificate
        )
        link = Link(endpoint, "test", print, lambda: task.cancel())
        task = asyncio.create_task(link.run())
        await asyncio.wait([task], timeout=30)
        assert task.cancelled() or task.result()

    asyncio.run(run())


def test_an_anonymous_client_and_a_wrong_password_are_refused(broker, folder):
    connect(broker.url, *login(folder, "ann"))
    with pytest.raises(WearwireError, match="refused a client with no user name"):
        connect(broker.url)
    _, bobs = login(folder, "bob")
    with pytest.raises(WearwireError, match="refused the user ann") as refusal:
        connect(broker.url, "ann", bobs)
    assert bobs not in str(refusal.value)


@pytest.mark.parametrize("name", ["ann", ODD, "labeller", "observer"])
def test_a_client_cannot_write_as_another(broker, folder, name):
    spellings = (topics.up, topics.plain_json, topics.labels)
    own = [spell("s", name) for spell in spellings]
    others = [spell("s", "bob") for spell in (*spellings, topics.down, topics.risk)]
    with (
        client(broker, "#", login=login(folder, "worker-1")) as worker,
        client(broker, "#", login=login(folder, "bob")) as bob,
        client(broker, login=login(folder, name)) as poser,
    ):
        for topic in [*others, topics.alerts("s"), *own]:
            poser.publish(topic, b"forged", qos=1).wait_for_publish(30)
        for reader, topic in ((worker, topics.labels("s", "bob")), (bob, topics.down("s", "bob"))):
            (bob if reader is worker else worker).publish(topic, b"end")
            wait_for(lambda: (topic, b"end") in reader.heard)  # noqa: B023
    allowed = {"labeller": own[2:], "observer": []}.get(name, own)
    assert [topic for topic, _ in worker.heard[:-1]] == allowed
    assert len(bob.heard) == 1


def test_a_device_reads_only_its_own_answers_and_an_observer_only_alerts(broker, folder):
    own = [topics.down("s", "ann"), topics.risk("s", "ann")]
    with (
        client(broker, "#", login=login(folder, "ann")) as ann,
        client(broker, "#", login=login(folder, "observer")) as observer,
        client(broker, login=login(folder, "bob")) as bob,
        client(broker, login=login(folder, "worker-1")) as worker,
    ):
        bob.publish(topics.up("s", "bob"), b"reading", qos=1).wait_for_publish(30)
        for topic in [topics.down("s", "bob"), topics.risk("s", "bob"), topics.alerts("s"), *own]:
            worker.publish(topic, b"")
        wait_for(lambda: len(ann.heard) >= 2 and observer.heard)
    assert [topic for topic, _ in ann.heard] == own
    assert [topic for topic, _ in observer.heard] == [topics.alerts("s")]


def test_a_device_cannot_evict_a_worker_by_taking_its_client_id(broker, folder):
    drops = []
    with client(broker, "#", login=login(folder, "worker-1"), client_id="worker-1") as worker:
        worker.on_disconnect = lambda *_: drops.append(1)
        with client(broker, login=login(folder, "ann"), client_id="worker-1") as ann:
            ann.publish(topics.up("s", "ann"), b"")
            wait_for(lambda: worker.heard, timeout=10)
        assert not drops


def test_issuing_and_revoking_take_effect_on_a_running_broker(broker, folder, tmp_path):
    endpoint = Endpoint.parse(broker.url, password=login(folder, ODD)[1])
    with Receipter().at(broker, login=login(folder, "worker-1")):
        device = Device(ODD, endpoint, spool=tmp_path / "spool")
        device.send({"hr": 70})
        assert device.flush(timeout=30)
        invoke_json("credentials", "issue", "--dir", folder, "--device", "cat")
        invoke_json("credentials", "revoke", "--dir", folder, ODD)
        wait_for(lambda: not device.status().connected)
        device.send({"hr": 71})
        with pytest.raises(WearwireError, match="refused the user"):
            device.close(timeout=30)
    connect(broker.url, *login(folder, "cat"))
    assert not credentials.client_file(folder, ODD).exists()


def test_tls_verifies_the_certificate_and_the_host_name(folder, tmp_path):
    ours, strangers = trustme.CA(), trustme.CA()
    pem, ca, other = (tmp_path / name for name in ("broker.pem", "ca.pem", "other.pem"))
    ours.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem)
    ours.cert_pem.write_to_path(ca)
    strangers.cert_pem.write_to_path(other)
    with local_broker(credentials=folder, certificate=pem, key=pem) as broker:
        for url, authority in [
            (broker.url, None),
            (broker.url, other),
            (f"mqtts://localhost:{broker.port}", ca),
        ]:
            with pytest.raises(WearwireError, match=r"certificate .* is not trusted"):
                connect(url, *login(folder, "ann"), authority)
        invoke_json("credentials", "issue", "--dir", folder, "--devices", 3)
        wait_for(lambda: accepted(broker.url, *login(folder, "device-3"), ca))
        with Receipter().at(broker, login=login(folder, "worker-1"), ca_file=ca):
            fleet = ["--devices", 3, "--credentials", folder, "--ca-file", ca]
            result = invoke_json("replay", "breast-cancer", "--broker", broker.url, *fleet)
    assert result["receipted"] == 569


def accepted(*arguments):
    try:
        connect(*arguments)
    except WearwireError:
        return False
    return True


def test_the_packaged_settings_serve_a_fleet_named_by_a_file(folder, tmp_path):
    """As a container runs them: unchanged but for the listener, in the credentials' folder."""
    data = tmp_path / "ward.csv"
    data.write_text("who,hr,ill\n01,70,no\n1,90,yes\n../x,80,no\n")
    fleet = [data, "--subject", "who"]
    assert len(invoke_json("credentials", "issue", *fleet, "--dir", folder)["issued"]) == 3
    port = free_port()
    settings = files("wearwire.mqtt").joinpath("mosquitto.conf").read_text()
    listener = f"user root\nlistener {port} 127.0.0.1"
    (tmp_path / "conf").write_text(settings.replace("listener 1883", listener))
    command = [find_mosquitto(), "-c", tmp_path / "conf"]
    with subprocess.Popen(command, cwd=folder / "broker") as process:
        try:
            broker, worker = (
                RunningBroker(f"mqtt://127.0.0.1:{port}", "", port, process),
                Receipter(),
            )
            connect(broker.url, *login(folder, "worker-1"))
            with worker.at(broker, login=login(folder, "worker-1")):
                invoke_json("replay", *fleet, "--broker", broker.url, "--credentials", folder)
        finally:
            process.kill()
    assert sorted(worker.readings()) == ["../x", "01", "1"]


def test_issuing_again_changes_nothing_and_the_files_are_private(folder):
    def contents():
        return {path: path.read_bytes() for path in [*folder.glob("*/*"), folder / "db.secret"]}

    invoke_json("credentials", "issue", "--dir", folder, "--secret", "db")
    before = contents()
    assert len(before[folder / "db.secret"].strip()) == 48
    again = invoke_json("credentials", "issue", "--dir", folder, "--secret", "db", *EVERYONE)
    assert (again["issued"], again["kept"], contents()) == ([], 6, before)
    assert {stat.S_IMODE(path.stat().st_mode) for path in before} == {0o600}
    assert stat.S_IMODE(folder.stat().st_mode) == 0o700
    assert login(folder, "ann")[1] not in credentials.password_file(folder).read_text()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["issue"], "name someone"),
        (["issue", "--device", "worker-bee"], "cannot have the role device"),
        (["issue", "--worker", "cloud"], "starts with 'worker'"),
        (["revoke", "ann", "nobody"], "nothing was revoked"),
    ],
)
def test_a_bad_request_changes_no_credentials(folder, arguments, cause):
    before = credentials.password_file(folder).read_text()
    result = invoke("credentials", *arguments, "--dir", folder)
    assert (result.exit_code, cause in result.stderr) == (2, True)
    assert credentials.password_file(folder).read_text() == before


def test_a_fleet_without_its_passwords_stops_before_it_sends(folder):
    url = f"mqtt://127.0.0.1:{free_port()}"
    result = invoke("replay", "breast-cancer", "--broker", url, "--credentials", folder)
    assert (result.exit_code, "'device-1' has no password" in result.stderr) == (2, True)


def test_no_broker_leaves_loopback_without_credentials(folder):
    for engine in ("mosquitto", "amqtt"):
        with pytest.raises(DataError, match="needs Mosquitto and --credentials"):
            local_broker(host="0.0.0.0", engine=engine).__enter__()
    with pytest.raises(DataError, match="amqtt serves only loopback"):
        local_broker(engine="amqtt", credentials=folder).__enter__()
