"""The log is on the card too, so a flapping link or sensor must not fill it."""

import logging
import time

_LINES_AN_HOUR = 60  # from each place in the code


class LogLimit(logging.Filter):
    def __init__(self) -> None:
        super().__init__()
        self._written: dict[tuple[str, int], tuple[float, int]] = {}  # since when, and how many lines

    def filter(self, record: logging.LogRecord) -> bool:
        place, now_s = (record.pathname, record.lineno), time.monotonic()
        since_s, count = self._written.get(place, (now_s, 0))
        if now_s - since_s >= 3600:
            since_s, count = now_s, 0
        self._written[place] = (since_s, count + 1)
        if count + 1 == _LINES_AN_HOUR:
            record.msg = f"{record.msg} (More lines of this kind are left out for up to an hour.)"
        return count < _LINES_AN_HOUR
