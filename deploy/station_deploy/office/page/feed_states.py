"""The feeds, as the overview lists them."""

from typing import Literal

from msgspec import Struct

from station_deploy.office.page.site import Both, Site, both


class FeedState(Struct, kw_only=True):
    name: str
    state: Literal["ok", "behind", "failing"]
    detail: Both


def feed_states(site: Site) -> list[FeedState]:
    return [FeedState(name=name, state=state, detail=both(text)) for name, (state, text) in site.network.feeds.items()]
