"""What a real device imports. docs/devices.md is its manual."""

from wearwire.device.asynchronous import AsyncDevice, Status
from wearwire.device.blocking import Device
from wearwire.mqtt.endpoint import Endpoint
from wearwire.wire.errors import DataError, WearwireError

__all__ = ["AsyncDevice", "DataError", "Device", "Endpoint", "Status", "WearwireError"]
