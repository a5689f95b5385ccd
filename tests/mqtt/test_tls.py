"""Certificates made by the manual's own commands, checked as strictly as Python 3.13 does."""

import shutil
import ssl
import subprocess
import time

import pytest

from tests.mqtt.test_security import connect
from tests.support import ROOT, invoke, invoke_json, need
from tests.test_docs import blocks
from wearwire.device import Device, Endpoint
from wearwire.mqtt import tls
from wearwire.mqtt.broker import find_mosquitto, local_broker
from wearwire.processes.commands import child
from wearwire.wire.errors import DataError, WearwireError

# As `man mosquitto-tls` has it, with the subjects filled in.
WITHOUT_EXTENSIONS = """
openssl req -new -x509 -days 30 -extensions v3_ca -nodes -keyout old.key -out old.pem -subj /CN=old
openssl x509 -req -in bed-7.csr -CA old.pem -CAkey old.key -CAcreateserial -out stranger.pem \\
     -extfile bed-7.ext
openssl x509 -req -in hub.csr -CA old.pem -CAkey old.key -out named-hub.pem -extfile hub.ext
"""


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    need(shutil.which("openssl"), "OpenSSL")
    need(find_mosquitto(), "Mosquitto")
    [recipe] = [code for _, code in blocks(ROOT / "docs/security.md", "sh") if "openssl" in code]
    folder = tmp_path_factory.mktemp("certificates")
    subprocess.run(["sh", "-ec", recipe + WITHOUT_EXTENSIONS], cwd=folder, check=True)
    return folder


@pytest.fixture(autouse=True)
def _strict(monkeypatch):
    def strict_context(**options):
        context = default_context(**options)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    default_context = ssl.create_default_context
    monkeypatch.setattr(ssl, "create_default_context", strict_context)
    tls.client_context.cache_clear()


def test_an_authority_without_extensions_is_named_as_the_cause(made):
    with (
        local_broker(certificate=made / "named-hub.pem", key=made / "hub.key") as broker,
        pytest.raises(WearwireError, match=r"key usage.*RFC 5280.*docs/security\.md") as refusal,
    ):
        connect(broker.url, ca_file=made / "old.pem")
    assert "--ca-file" not in str(refusal.value)


def test_a_refusal_is_heard_by_a_client_that_writes_only_after_the_broker_has_hung_up(
    made, monkeypatch
):
    shake_hands = tls.TlsSocket.do_handshake

    def slowly(self):
        shake_hands(self)
        time.sleep(0.2)

    monkeypatch.setattr(tls.TlsSocket, "do_handshake", slowly)
    ca, key = made / "ca.pem", made / "bed-7.key"
    with local_broker(certificate=made / "hub.pem", key=made / "hub.key", client_ca=ca) as broker:
        for files in [(None, None), (made / "stranger.pem", key)]:
            tls.client_context(ca, *files).maximum_version = ssl.TLSVersion.TLSv1_3
            with pytest.raises(WearwireError, match="client certificate"):
                connect(broker.url, ca_file=ca, cert_file=files[0], key_file=files[1])


@pytest.mark.parametrize("version", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3])
def test_a_missing_or_strange_client_certificate_is_refused_with_its_cause(made, version):
    ca, key = made / "ca.pem", made / "bed-7.key"
    with local_broker(certificate=made / "hub.pem", key=made / "hub.key", client_ca=ca) as broker:
        for files in [(None, None), (made / "stranger.pem", key)]:
            tls.client_context(ca, *files).maximum_version = version
            with pytest.raises(WearwireError, match="client certificate"):
                connect(broker.url, ca_file=ca, cert_file=files[0], key_file=files[1])
        with pytest.raises(WearwireError, match="subjectAltName"):
            connect(f"mqtts://localhost:{broker.port}", ca_file=ca)


def test_every_client_passes_a_broker_that_requires_certificates(made, tmp_path):
    served = ["--cert-file", made / "hub.pem", "--key-file", made / "hub.key"]
    files = {"ca_file": made / "ca.pem", "cert_file": made / "bed-7.pem"}
    files["key_file"] = made / "bed-7.key"
    (labels := tmp_path / "labels.csv").write_text("subject,label\nbed-7,ill\n")
    with child("broker", "--port", 0, *served, "--client-ca-file", made / "ca.pem") as broker:
        url = broker.ready()["url"]
        with pytest.raises(WearwireError, match="client certificate"):
            connect(url, ca_file=made / "ca.pem")
        link = ["--broker", url, *(f"--{k.replace('_', '-')}={v}" for k, v in files.items())]
        with child("worker", *link, "--db", tmp_path / "store.db", "--no-train") as worker:
            worker.ready()
            with Device("bed-7", Endpoint.parse(url, **files), spool=tmp_path / "spool") as device:
                device.send({"hr": 70})
                assert device.flush(timeout=60)
            assert invoke_json("replay", "breast-cancer", *link)["receipted"] == 569
            assert invoke_json("label", labels, *link)["receipted"] == 1


def test_certificate_options_that_cannot_work_are_refused(made):
    with pytest.raises(DataError, match="not mqtts://"):
        Endpoint.parse("mqtt://127.0.0.1", cert_file=made / "bed-7.pem")
    with pytest.raises(DataError, match="without its certificate"):
        Endpoint.parse("mqtts://127.0.0.1", key_file=made / "bed-7.key")
    with pytest.raises(DataError, match="unencrypted key"):
        tls.client_context(None, made / "bed-7.pem", made / "hub.key")
    result = invoke("broker", "--port", 0, "--client-ca-file", made / "ca.pem")
    assert (result.exit_code, "--cert-file" in result.stderr) == (2, True)
