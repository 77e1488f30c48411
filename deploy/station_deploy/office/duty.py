"""What the service gives each of its background duties."""

import threading
import time
from collections.abc import Callable

from station_agent.languages import Text
from station_deploy.office.folder import Folder
from station_deploy.office.network import Network

Work = Callable[[], None]


class Pulse:
    """Shows that a thread's work is moving."""

    def __init__(self) -> None:
        self.beat()

    def beat(self, next_in_s: float = 0.0) -> None:
        self._due_s = time.monotonic() + next_in_s

    @property
    def overdue_s(self) -> float:
        return time.monotonic() - self._due_s


class Duty:
    def __init__(
        self, name: str, folder: Folder, network: Network, stop: threading.Event, listen: str = "127.0.0.1:8090"
    ) -> None:
        self.name = name
        self.folder = folder
        self.settings = folder.settings
        self.network = network
        self.stop = stop  # once it is set, the duty has a few seconds to return
        self.listen = listen  # where the page is to be served
        self.pulse = Pulse()  # `wait_for_change` and `pause` beat it. Work that takes minutes must do so too
        self._changed = set(folder.stations())
        self._news = threading.Condition()

    def wait_for_change(self, timeout_s: float) -> set[str]:
        """The stations whose copy has changed since the last call; at the first call, all of them.

        It returns an empty set after the timeout, or when the service stops. Only one thread may call it.
        """
        self.pulse.beat(timeout_s)
        with self._news:
            self._news.wait_for(lambda: self._changed or self.stop.is_set(), timeout_s)
            changed, self._changed = self._changed, set()
        return changed

    def pause(self, length_s: float) -> bool:
        """Returns whether the service stops, which ends it early."""
        self.pulse.beat(length_s)
        return self.stop.wait(length_s)

    def problem(self, name: str, text: Text | None) -> None:
        """Raise a problem, which is shown on the page and notified once; or with None clear it."""
        self.network.set_problem(f"{self.name}.{name}", text)

    def wake(self, *changed: str) -> None:
        """The service calls this when copies have changed, and when it stops."""
        with self._news:
            self._changed.update(changed)
            self._news.notify_all()
