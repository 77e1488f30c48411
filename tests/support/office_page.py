"""The office's page on a folder, with a view of the network that the test drives."""

import json
import threading

import msgspec

from station_agent.uplink import topics
from station_deploy.office.duty import Duty
from station_deploy.office.page.app import start
from support.office_folder import network_of
from support.page import fetch_json
from support.waiting import free_port, wait_until


class OfficePage:
    def __init__(self, folder, network=None):
        self.folder, self.network, self.port = folder, network or network_of(folder), free_port()
        self.duty = Duty("page", folder, self.network, threading.Event(), f"127.0.0.1:{self.port}")
        self._thread = threading.Thread(target=start(self.duty))
        self._thread.start()

    def rows(self):
        """The overview's stations by id, once every copy has been read."""

        def read():
            rows = fetch_json(self.port, "/api/overview")["stations"]
            return not any(row["unread"] for row in rows) and [rows]

        return {row["id"]: row for row in wait_until(read)[0]}

    def change(self, station, topic=topics.STATUS, **fields):
        """Have the station send one of its messages again, with other fields."""
        message = json.loads(self.network.station(station).messages[topic])
        self.network.hear(station, topic, msgspec.json.encode(message | fields))

    def close(self):
        self.duty.stop.set()
        self.duty.wake()
        self._thread.join()
