"""The options with which `ack`, on the station and in the office, calls an event normal."""

from typing import Annotated

from typer import Option

from station_agent.errors import InputError

Normal = Annotated[
    bool | None,
    Option(
        "--normal/--not-normal",
        help="For a rule on events: its last episode, open or over, was normal water. Or take that back.",
        show_default=False,
    ),
]
NormalAt = Annotated[str | None, Option(metavar="TIME", help="With --normal: the episode of this time instead.")]


def check_normal(normal: bool | None, at: str | None) -> None:
    if at and normal is None:
        raise InputError("--at picks the episode for --normal or --not-normal. Add one of them.")
