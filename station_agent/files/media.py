"""What a row's sample was taken from. A result of anything but the water is another series, as in "Lead, Sediment"."""

import re

from station_agent.files.indicators import indicator_key
from station_agent.files.values import is_blank

_OTHER = re.compile(
    r"\b(?:air|atmospher\w*|soils?|sediments?|bottom material|sludge|solids?|tissues?|biota|biological|fish|effluent"
    r"|influent|sewage|leachate|waste ?water|(?:pore|interstitial) ?water|lucht|bodem|zwevende? stof|afvalwater|luft"
    r"|boden|abwasser|sédiments?)\b|空气|大气|废气|土壤|沉积物|底泥|底质|污泥|生物体?|废水|污水|渗滤液",
    re.IGNORECASE,
)
_WATER = re.compile(
    r"wat(?:er|r)|wasser|\beaux?\b|[aá]gua|acqua|水|aqueous|liquid|river|stream|lake|spring|well|sea|marine|estuar"
    r"|^(?:w[sg]?|[gsdfo]w|aq|h2o|surface|ground|not (?:known|specified|applicable)|n?vt)$",
    re.IGNORECASE,
)
_AIR = re.compile(r"air|atmospher\w*|lucht|luft|空气|大气", re.IGNORECASE)
_WEATHER = re.compile(r"\bair|baro|atmos|wind|humid|rain|precip|radiat|lucht|luft|气[温压]|风|湿度", re.IGNORECASE)


def other_than_water(cell: str, *, of_media: bool) -> str:
    """The medium that a cell names, or "" for water. In a column `of_media` alone, an unknown word is not water."""
    if found := _OTHER.search(cell):
        return found[0].capitalize()
    return cell.strip() if of_media and not (_WATER.search(cell.strip()) or is_blank(cell)) else ""


def named(parameter: str, medium: str) -> str:
    """The name of a parameter in a medium. The weather is always of the air, so its names stay as they are."""
    weather = _AIR.fullmatch(medium) and (_WEATHER.search(parameter) or indicator_key(parameter) in ("rain", "evap"))
    return f"{parameter}, {medium}" if medium and not weather else parameter
