"""How the demo prints: colour and wrapping on a terminal, plain whole lines in a pipe."""

import sys
import textwrap
import time

from rich.console import Console
from rich.text import Text

_LABEL_WIDTH = 10
_WIDEST = 120


class _Console(Console):
    def on_broken_pipe(self) -> None:
        """Rich would raise SystemExit, which tears through the event loop before the demo can tidy up."""
        raise BrokenPipeError


class Screen:
    def __init__(self) -> None:
        self._console = _Console(highlight=False, soft_wrap=True)
        self._started_s = time.monotonic()

    def heading(self, text: str) -> None:
        self.line("")
        self.line(text, "bold")

    def line(self, text: str, style: str = "", indent: int = 0) -> None:
        self._print(Text(" " * indent), text, style)

    def fact(self, label: str, text: str, style: str = "") -> None:
        self._print(Text(f"  {label:<14}"), text, style)

    def event(self, label: str, text: str, colour: str = "", style: str = "") -> None:
        elapsed = f"{time.monotonic() - self._started_s:4.0f}s  "
        self._print(Text.assemble((elapsed, "dim"), (label.ljust(_LABEL_WIDTH), colour)), text, style)

    def _print(self, margin: Text, text: str, style: str) -> None:
        width = max(20, min(self._console.width, _WIDEST) - len(margin)) if self._console.is_terminal else sys.maxsize
        for paragraph in text.split("\n"):
            for line in textwrap.wrap(paragraph, width, break_long_words=False, break_on_hyphens=False) or [""]:
                self._console.print(margin + Text(line, style))
                margin = Text(" " * len(margin))
