"""An embedded MQTT 3.1.1 broker on the loopback address: `python -m station_agent.demo.broker PORT`."""

import asyncio
import logging
import sys

from amqtt.broker import Broker


async def serve(port: int) -> None:
    broker = Broker(
        {
            "listeners": {"default": {"type": "tcp", "bind": f"127.0.0.1:{port}"}},
            "plugins": {"amqtt.plugins.authentication.AnonymousAuthPlugin": {"allow_anonymous": True}},
        }
    )
    await broker.start()
    await asyncio.Event().wait()


if __name__ == "__main__":
    logging.disable()  # it reports every client that tries MQTT 5 first
    asyncio.run(serve(int(sys.argv[1])))
