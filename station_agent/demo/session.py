"""The demo from start to end: set a station up with the real commands, run it, and spill something into its spring."""

import asyncio
import logging
import shlex
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime, timedelta
from importlib.resources import files
from pathlib import Path
from string import Template
from zoneinfo import ZoneInfo

from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.enums import CallbackAPIVersion

from station_agent.demo import spring
from station_agent.demo.instruments import Instruments
from station_agent.demo.office import KEYGEN, Office
from station_agent.demo.screen import Screen
from station_agent.demo.subscriber import FILTER, Subscriber
from station_agent.demo.workspace import Port, Workspace, open_workspace
from station_agent.errors import StationError

_ZONE = "Asia/Shanghai"
_UNSEEN_DAYS = 120  # kept out of training, so that the forecast has a running skill to show
_POLLUTION_RULES = {"ammonia", "bad_water"}
_LAST_GOOD_CLASS = 3
_TOUR_S = 30  # a duration this long promises the whole tour
_OVERTIME_S = 90
_BETWEEN_SPILLS_S = 120
_QUIET_READINGS_S = 20
_SEEP = 0.2  # of the full plume, which leaves ammonia at about half its limit
_LONGEST_SEEP_S = 45


def run_demo(duration_s: float | None, keep: Path | None) -> None:
    logging.getLogger("pymodbus").setLevel(logging.CRITICAL)
    screen = Screen()
    screen.line("station-agent demo: a simulated karst spring, watched by the real software", "bold")
    asyncio.run(_run(screen, duration_s, keep))
    screen.heading("The demo has ended.")
    if keep:
        config = shlex.quote(str(keep / "station.toml"))
        screen.line(f"Its configuration, database, models and logs are in {keep}. Try:")
        for command in ("alerts --history 10", "models", "export"):
            screen.line(f"$ station-agent {command} -c {config}", "cyan", indent=2)
    else:
        screen.line("It left nothing behind. With --keep FOLDER its configuration, database and models stay.")
    screen.line("To set up a station of your own, start with `station-agent init`.")


async def _run(screen: Screen, duration_s: float | None, keep: Path | None) -> None:
    stop = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    async with open_workspace(keep) as workspace:
        try:
            async with asyncio.TaskGroup() as tasks:
                demo = Demo(screen, workspace, tasks)
                tasks.create_task(demo.play())
                if duration_s is not None:
                    tasks.create_task(demo.time_up(duration_s, stop))
                await stop.wait()
                raise _Ended
        except ExceptionGroup as group:
            if not isinstance(cause := group.exceptions[0], _Ended):
                raise cause from None


class _Ended(Exception):
    """Cancels everything in the task group."""


class Demo:
    def __init__(self, screen: Screen, workspace: Workspace, tasks: asyncio.TaskGroup) -> None:
        self._screen, self._workspace, self._tasks = screen, workspace, tasks
        self._broker, self._modbus, self._page = Port(), Port(), Port()
        self._subscriber = Subscriber(screen)
        self._office = Office(workspace, tasks, self._broker.number, ZoneInfo(_ZONE))
        self._toured = asyncio.Event()

    async def play(self) -> None:
        self._tasks.create_task(self._workspace.serve(f"broker {self._broker.release()}", "broker"))
        instruments = Instruments(await self._set_up())
        await self._broker.listening()
        inbox: asyncio.Queue[MQTTMessage] = asyncio.Queue()
        with self._connected(inbox) as mqtt:
            self._tasks.create_task(instruments.run(self._modbus.release(), mqtt))
            await self._start_station()
            self._tasks.create_task(self._follow(inbox))
            await self._tour(instruments, self._tasks.create_task(self._office.open(mqtt)))

    async def time_up(self, duration_s: float, stop: asyncio.Event) -> None:
        await asyncio.sleep(duration_s)
        if duration_s >= _TOUR_S:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._toured.wait(), _OVERTIME_S)
            if not self._toured.is_set():
                raise StationError("the demo did not get through its tour. With --keep FOLDER its logs stay there.")
        stop.set()

    async def _set_up(self) -> spring.Water:
        """Returns the spring's present state."""
        self._screen.heading(
            f"1. Load {spring.YEARS} years of simulated history, and train three models (a few seconds)"
        )
        now = datetime.now(ZoneInfo(_ZONE))
        water = await asyncio.to_thread(self._write_files, now)
        until = now.date() - timedelta(_UNSEEN_DAYS)
        imported = self._tasks.create_task(self._command("station-agent import logger.csv", "import"))
        forecaster = self._add_model(
            "level",
            f"forecast daily.csv --target level --until {until}",
            "Trained a 7-day forecast of the level, from rain and pumping.",
            imported,
        )
        grader = self._add_model(
            "quality",
            "grader --standard gbt14848 --indicators ph,turbidity,nh3n,no3n --method kha-bp",
            "Trained a water-quality network, whose starting weights a krill-herd swarm chose.",
            imported,
        )
        detector = self._add_model(
            "water", "events sonde.csv", "Learnt this spring's normal water, with no labels and no limits.", imported
        )
        keys = self._workspace.run(KEYGEN, "office")
        await asyncio.wait([self._tasks.create_task(each) for each in (forecaster, grader, detector, keys)])
        return water

    def _write_files(self, now: datetime) -> spring.Water:
        folder, history = self._workspace.folder, spring.simulate(now)
        spring.write_logger_file(folder / "logger.csv", history)
        spring.write_daily_table(folder / "daily.csv", history)
        spring.write_sonde_table(folder / "sonde.csv", history)
        _, water = history[-1]
        config = Template(files(__package__).joinpath("station.toml").read_text(encoding="utf-8")).substitute(
            timezone=_ZONE,
            broker_port=self._broker.number,
            modbus_port=self._modbus.number,
            page_port=self._page.number,
            warning_level=round(water.level - 0.25, 1),  # near enough to appear beside the forecast
        )
        (folder / "station.toml").write_text(config, encoding="utf-8")
        return water

    async def _add_model(self, name: str, training: str, outcome: str, imported: asyncio.Task[None]) -> None:
        await self._command(f"station-train {training} --out {name}.bundle", name, outcome)
        await imported
        await self._command(f"station-agent models install {name}.bundle", name)

    async def _command(self, command: str, log: str, outcome: str = "") -> None:
        """Commands run side by side, so each is shown when it ends, by default with its own last line."""
        output = await self._workspace.run(command, log)
        self._screen.line(f"$ {command}", "cyan", indent=2)
        self._screen.line(outcome or output.strip().rpartition("\n")[2], indent=4)

    @contextmanager
    def _connected(self, inbox: asyncio.Queue[MQTTMessage]) -> Iterator[Client]:
        loop = asyncio.get_running_loop()

        def deliver(_client: Client, _data: object, message: MQTTMessage) -> None:
            loop.call_soon_threadsafe(inbox.put_nowait, message)

        def subscribe(*_: object) -> None:
            client.subscribe(FILTER, qos=1)

        client = Client(CallbackAPIVersion.VERSION2, "demo")
        client.on_connect, client.on_message = subscribe, deliver
        client.connect("127.0.0.1", self._broker.number)
        client.loop_start()
        try:
            yield client
        finally:
            client.disconnect()
            client.loop_stop()

    async def _start_station(self) -> None:
        screen = self._screen
        screen.heading("2. Run the station")
        screen.line("$ station-agent run", "cyan", indent=2)
        screen.fact("Level sensor", f"Modbus TCP on 127.0.0.1:{self._modbus.number}")
        screen.fact("Sonde", f"MQTT topic sensors/sonde on mqtt://127.0.0.1:{self._broker.number}")
        self._page.release()
        self._tasks.create_task(self._workspace.serve("station-agent run", "station"))
        await self._page.listening()
        screen.fact("Station page", self._page_url, "bold underline")
        screen.heading(f"3. Watch what an MQTT subscriber to {FILTER} receives")

    async def _follow(self, inbox: asyncio.Queue[MQTTMessage]) -> None:
        while True:
            message = await inbox.get()
            self._subscriber.receive(message.topic, bytes(message.payload))

    async def _tour(self, instruments: Instruments, office_opened: asyncio.Task[None]) -> None:
        """Each step waits for what the subscriber has seen, so the story holds at any computer's pace."""
        seen = self._subscriber
        await _until(lambda: seen.has_readings and seen.water_class is not None)
        await asyncio.sleep(2)
        await self._spill(instruments)
        await _until(lambda: seen.has_forecast)
        await office_opened
        self._screen.heading("4. See the whole network from the office")
        self._screen.line(f"$ {self._office.command}", "cyan", indent=2)
        self._screen.line("It keeps a copy of the spring and of three neighbours. One has just lost power.", indent=4)
        self._screen.fact("Office page", self._office.url, "bold underline")
        self._toured.set()
        self._screen.heading(
            f"That was the tour. See {self._page_url} and {self._office.url} while the demo runs. Ctrl-C ends it."
        )
        while True:
            seen.readings_every_s = _QUIET_READINGS_S
            await asyncio.sleep(_BETWEEN_SPILLS_S)
            seen.readings_every_s = 0
            await self._spill(instruments)

    async def _spill(self, instruments: Instruments) -> None:
        seen = self._subscriber
        self._screen.event(
            "(spring)", "A slurry tank starts to seep into a sinkhole. No limit is near.", "yellow", "yellow"
        )
        instruments.spill = _SEEP
        with suppress(TimeoutError):
            await asyncio.wait_for(_until(lambda: "strange_water" in seen.firing), _LONGEST_SEEP_S)
        await asyncio.sleep(1)
        self._screen.event("(spring)", "The crack widens, and the tank empties.", "yellow", "yellow")
        instruments.spill = 1.0
        await _until(lambda: seen.firing >= _POLLUTION_RULES and (seen.water_class or 0) > _LAST_GOOD_CLASS)
        await asyncio.sleep(1)
        self._screen.event("(spring)", "The leak is stopped, and the plume passes.", "yellow", "yellow")
        instruments.spill = 0.0
        await _until(lambda: not seen.firing & _POLLUTION_RULES and (seen.water_class or 0) <= _LAST_GOOD_CLASS)

    @property
    def _page_url(self) -> str:
        return f"http://127.0.0.1:{self._page.number}/"


async def _until(condition: Callable[[], bool]) -> None:
    while not condition():
        await asyncio.sleep(0.1)
