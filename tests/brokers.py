"""Real brokers on loopback."""

import pytest

from tests.support import need
from wearwire.mqtt.broker import find_mosquitto, local_broker


@pytest.fixture
def mosquitto():
    need(find_mosquitto(), "Mosquitto")
    with local_broker(engine="mosquitto") as broker:
        yield broker


@pytest.fixture(params=["mosquitto", "amqtt"])
def any_broker(request):
    if request.param == "mosquitto":
        need(find_mosquitto(), "Mosquitto")
    with local_broker(engine=request.param) as broker:
        yield broker
