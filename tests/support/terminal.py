"""A pseudo-terminal behind a symlink, like a USB adapter under /dev/serial/by-id."""

import os
import select
import termios
import threading
import tty


class Adapter:
    """Subclasses take the host's bytes in `heard` and answer with `say`."""

    def __init__(self, link):
        self.link = link
        self.url = str(link)
        self._thread = None

    def __enter__(self):
        self.plug()
        return self

    def __exit__(self, *_):
        self.unplug()

    @property
    def speed(self):
        """As the host has set it."""
        return termios.tcgetattr(self._slave)[4]

    def plug(self):
        self._master, self._slave = os.openpty()
        tty.setraw(self._slave)
        self.link.symlink_to(os.ttyname(self._slave))
        self.unplugged = threading.Event()
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    def unplug(self):
        if self._thread:
            self.unplugged.set()
            self._thread.join()
            self._thread = None
            self.link.unlink()
            os.close(self._master)
            os.close(self._slave)

    def say(self, data, after_s=0):
        """Nothing else is answered meanwhile, as on a real bus."""
        if not self.unplugged.wait(after_s):
            os.write(self._master, data)

    def heard(self, data):
        raise NotImplementedError

    def _serve(self):
        while not self.unplugged.is_set():
            if select.select([self._master], [], [], 0.01)[0]:
                self.heard(os.read(self._master, 1024))
