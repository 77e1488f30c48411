"""An embedded MQTT 3.1.1 broker on the loopback address: `python -m station_agent.demo.broker PORT`.

It keeps no messages for a client that is away, so it is for the demo and for tests, never for a station.
"""

import asyncio
import logging
import sys

from amqtt.broker import Broker
from amqtt.session import Session


class _Broker(Broker):  # type: ignore[misc]
    async def _publish_retained_messages_for_subscription(
        self, subscription: tuple[str, int], session: Session
    ) -> None:
        # amqtt greets each new client with the retained messages of everybody's subscriptions.
        if any(subscriber is session for subscriber, _ in self._subscriptions.get(subscription[0], ())):
            await super()._publish_retained_messages_for_subscription(subscription, session)


async def serve(port: int) -> None:
    broker = _Broker(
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
