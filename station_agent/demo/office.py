"""The demo's office: the spring's neighbours as real stations, and `station-deploy serve` over them all."""

import asyncio
from datetime import datetime, tzinfo
from urllib.request import ProxyHandler, build_opener

import msgspec
from paho.mqtt.client import Client

from station_agent.demo.neighbours import NEIGHBOURS, Neighbour
from station_agent.demo.workspace import Port, Workspace

KEYGEN = "station-deploy keygen --out keys"

_READING_EVERY_S = 5


class _Row(msgspec.Struct):
    """What the demo reads of /api/overview."""

    id: str
    needs: str
    copy_age_s: int | None


class _Overview(msgspec.Struct):
    stations: list[_Row]


class Office:
    def __init__(self, workspace: Workspace, tasks: asyncio.TaskGroup, broker_port: int, zone: tzinfo) -> None:
        self._workspace, self._tasks, self._broker_port, self._zone = workspace, tasks, broker_port, zone
        self._page = Port()
        self.url = f"http://127.0.0.1:{self._page.number}/"
        self.command = (
            f"station-deploy serve office --broker mqtt://127.0.0.1:{broker_port} --key keys/deploy.key "
            f"--listen 127.0.0.1:{self._page.number} --every 20s"
        )

    async def open(self, mqtt: Client) -> None:
        """Returns once every station has a copy, and the one that is to fail has failed."""
        self._tasks.create_task(self._measure(mqtt))
        for site in NEIGHBOURS:  # one at a time, which leaves a core to the spring
            await self._start(site)
        self._page.release()
        self._tasks.create_task(self._workspace.serve(self.command, "office"))
        await self._page.listening()
        while sum(row.copy_age_s is not None for row in await self._rows()) <= len(NEIGHBOURS):
            await asyncio.sleep(0.5)
        failing = {site.id for site in NEIGHBOURS if site.fails}
        for station in failing:
            self._workspace.cut_off(station)
        while not failing <= {row.id for row in await self._rows() if row.needs == "visit"}:
            await asyncio.sleep(0.2)

    async def _start(self, site: Neighbour) -> None:
        await asyncio.to_thread(
            site.write_files, self._workspace.folder / site.id, datetime.now(self._zone), self._broker_port
        )
        config = f"-c {site.id}/station.toml"
        await self._workspace.run(f"station-agent import {site.id}/logger.csv {config}", site.id)
        self._tasks.create_task(self._workspace.serve(f"station-agent run {config}", site.id))

    async def _measure(self, mqtt: Client) -> None:
        while True:
            now = datetime.now(self._zone)
            for site in NEIGHBOURS:
                mqtt.publish(site.topic, msgspec.json.encode(site.reading(now, now)), qos=1)
            await asyncio.sleep(_READING_EVERY_S)

    async def _rows(self) -> list[_Row]:
        def ask() -> list[_Row]:
            with build_opener(ProxyHandler({})).open(f"{self.url}api/overview", timeout=30) as answer:
                return msgspec.json.decode(answer.read(), type=_Overview).stations

        return await asyncio.to_thread(ask)
