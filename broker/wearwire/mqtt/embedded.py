"""The broker that pip alone provides: `python -m wearwire.mqtt.embedded HOST PORT`."""

import asyncio
import logging
import sys

from amqtt.broker import Broker


async def serve(host: str, port: int) -> None:
    plugins = {"amqtt.plugins.authentication.AnonymousAuthPlugin": {"allow_anonymous": True}}
    listener = {"type": "tcp", "bind": f"[{host}]:{port}" if ":" in host else f"{host}:{port}"}
    await Broker({"listeners": {"default": listener}, "plugins": plugins}).start()
    await asyncio.Event().wait()


if __name__ == "__main__":
    # amqtt logs each client that leaves, and can quote a message.
    logging.disable(logging.ERROR)
    asyncio.run(serve(sys.argv[1], int(sys.argv[2])))
