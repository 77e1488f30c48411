"""The units of water measurements, under the spellings people use, and conversions between them.

A unit may end in a basis, as in "mg/L as N". A unit that is not in the table equals only itself.
"""

import re
import unicodedata
from functools import lru_cache

from station_agent.errors import InputError

_FOOT_M = 0.3048
_GALLON_M3 = 0.003785411784
_WATER_METRE_KPA = 9.80665

# Quantity -> unit -> (its size in the quantity's first unit, other spellings). Spellings are matched by _fold.
_TABLE: dict[str, dict[str, tuple[float, str]]] = {
    "length": {
        "m": (1, "meter|meters|metre|metres|米|masl|mamsl|maod|mnap|mbgl|mbgs|mbtoc"),
        "cm": (0.01, "centimeter|centimeters|centimetre|centimetres|厘米"),
        "mm": (0.001, "millimeter|millimeters|millimetre|millimetres|毫米"),
        "km": (1000, "千米"),
        "ft": (_FOOT_M, "foot|feet|ftamsl|ftmsl|ftbgs|ftbtoc"),
        "in": (0.0254, "inch|inches"),
    },
    "pressure": {
        "kPa": (1, "kilopascal|千帕"),
        "Pa": (0.001, "pascal"),
        "hPa": (0.1, "hectopascal|百帕"),
        "MPa": (1000, "兆帕"),
        "mbar": (0.1, "mb|millibar|millibars"),
        "dbar": (10, "decibar"),
        "bar": (100, "bars"),
        "psi": (6.894757293168, "psia|psig"),
        "atm": (101.325, ""),
        "mmHg": (0.133322387415, "torr"),
        "inHg": (3.386388640341, ""),
        "mH2O": (_WATER_METRE_KPA, "mwc|mws"),
        "cmH2O": (_WATER_METRE_KPA / 100, "cmwc"),
        "mmH2O": (_WATER_METRE_KPA / 1000, ""),
        "ftH2O": (_WATER_METRE_KPA * _FOOT_M, ""),
        "inH2O": (_WATER_METRE_KPA * 0.0254, ""),
    },
    "temperature": {
        # U+FFFD is what is left of a degree sign that an editor could not decode.
        "degC": (1, "°c|c|oc|\ufffdc|celsius|degreec|degreesc|degreecelsius|degreescelsius|摄氏度"),
        "degF": (5 / 9, "°f|f|\ufffdf|fahrenheit|degreesf|degreefahrenheit|degreesfahrenheit"),
        "K": (1, "kelvin"),
    },
    "flow": {
        "m3/s": (1, "cms|cumec|cumecs|m3/sec|cubicmeterspersecond|立方米/秒|立方米每秒"),
        "m3/min": (1 / 60, ""),
        "m3/h": (1 / 3600, "m3/hr|立方米/小时"),
        "m3/d": (1 / 86400, "m3/day|立方米/天|立方米/日"),
        "10^4 m3/d": (1e4 / 86400, "万m3/d|万立方米/日|万立方米/天"),
        "L/s": (0.001, "lps|l/sec|升/秒"),
        "L/min": (0.001 / 60, "lpm"),
        "L/h": (0.001 / 3600, ""),
        "ft3/s": (_FOOT_M**3, "cfs|ft3/sec|cubicfeetpersecond"),
        "gal/min": (_GALLON_M3 / 60, "gpm"),
    },
    "volume": {"m3": (1, "立方米"), "L": (0.001, "litre|litres|liter|liters|升"), "10^4 m3": (1e4, "万m3|万立方米")},
    "speed": {
        "m/s": (1, "m/sec|meterpersecond|米/秒"),
        "cm/s": (0.01, ""),
        "ft/s": (_FOOT_M, "fps|feetpersecond"),
        "km/h": (1 / 3.6, "kph"),
        "mm/h": (0.001 / 3600, "mm/hr"),
        "mm/d": (0.001 / 86400, "mm/day"),
        "in/h": (0.0254 / 3600, "in/hr"),
    },
    "conductivity": {
        "uS/cm": (1, "umho/cm|umhos/cm|\ufffds/cm|microsiemenpercentimeter|microsiemenspercentimeter"),
        "mS/cm": (1000, "mmho/cm|mmhos/cm"),
        "mS/m": (10, ""),
        "dS/m": (1000, ""),
        "S/m": (10000, ""),
    },
    # The formazin units are calibrated to agree, and reports use them interchangeably.
    "turbidity": {"NTU": (1, "nephelometricturbidityunit"), "FNU": (1, ""), "FTU": (1, "")},
    "concentration": {
        "mg/L": (1, "mgl|mg/dm3|g/m3|milligramperliter|milligramsperliter|milligramsperlitre|毫克/升|毫克每升"),
        "ug/L": (0.001, "ugl|mcg/l|\ufffdg/l|mg/m3|microgramperliter|microgramsperliter|微克/升|微克每升"),
        "ng/L": (1e-6, "ug/m3"),
        "g/L": (1000, "kg/m3|克/升"),
        "ppm": (1, ""),
        "ppb": (0.001, ""),
    },
    "count": {
        "count/L": (1, "个/l|个/升|mpn/l|cfu/l|cells/l"),
        "count/100mL": (
            10,
            "个/100ml|mpn/100ml|cfu/100ml|mpnorcfu/100ml|mpn/100ml或cfu/100ml|col/100ml|no/100ml|/100ml",
        ),
        "count/mL": (1000, "个/ml|cfu/ml|mpn/ml|cells/ml"),
    },
    "activity": {"Bq/L": (1, "贝可/升"), "mBq/L": (0.001, "bq/m3"), "pCi/L": (0.037, "")},
    "colour": {"Pt-Co": (1, "ptco|pcu|tcu|hazen|hazenunit|hazenunits|铂钴色度单位|铂钴色度")},
    "salinity": {"PSU": (1, "‰|ppt")},
    "voltage": {"V": (1, "volt|volts"), "mV": (0.001, "millivolt|millivolts")},
    "illuminance": {"lux": (1, ""), "lum/ft2": (1 / _FOOT_M**2, "")},
    "fluorescence": {"RFU": (1, "")},
    "quinine": {"QSU": (1, "")},
    "current": {"mA": (1, "")},
    "share": {"%": (1, "percent|pct|%sat|%saturation|%rh")},
    "none": {"": (1, "无量纲|ph|phunit|phunits|su|s.u.|stdunits|standardunits|unitless|dimensionless|-")},
}
_SYMBOLS = {"deg": "°", "uS": "µS", "ug": "µg", "m3": "m³", "ft3": "ft³", "^4": "⁴", "H2O": "H₂O"}
_ZERO_DEGC = {"degF": 32.0, "K": 273.15}

# Basis -> (the element it is a way of counting, grams per mole of that element).
_BASES = {
    "N": ("N", 14.007),
    "NO3": ("N", 62.004),
    "NO2": ("N", 46.005),
    "NH4": ("N", 18.039),
    "NH3": ("N", 17.031),
    "P": ("P", 30.974),
    "PO4": ("P", 94.971),
    "P2O5": ("P", 70.972),
    "S": ("S", 32.06),
    "SO4": ("S", 96.06),
    "H2S": ("S", 34.08),
    "CaCO3": ("Ca", 100.087),
    "CaO": ("Ca", 56.077),
    "Ca": ("Ca", 40.078),
    "O2": ("O", 15.999),
}
_BASIS_SPELLINGS = {basis.lower(): basis for basis in [*_BASES, "F", "LAS", "phenol"]}
_BASIS_SPELLINGS |= {"氮": "N", "磷": "P", "硫": "S", "氧": "O2", "氟": "F", "碳酸钙": "CaCO3", "苯酚": "phenol"}
_BASIS_SPELLINGS |= {"o": "O2", "s2": "S", "so42": "SO4", "po43": "PO4"}
_ANY_BASIS = "|".join(sorted(_BASIS_SPELLINGS, key=len, reverse=True))
_LONGEST_SPELLING = 100  # the time that these patterns take grows with the square of the length
_BASIS_FORMS = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        r"(?P<before>.*?)[\s,(]+as\s*(?:(?:no[23]|nh[34]|po4)-(?=[np]))?(?P<basis>[\w+-]+)\)?(?P<after>)",
        r"(?P<before>.*?)[\s,(]*以\s*(?P<basis>[^计]+?)\s*计\)?(?P<after>)",
        rf"(?P<before>[muμn]?g)[\s-]*(?:(?:no[23]|nh[34]|po4)-)?(?P<basis>{_ANY_BASIS})(?P<after>\s*/\s*l)",
        rf"(?P<before>.*/l)[\s-]+(?:(?:no[23]|nh[34]|po4)-)?(?P<basis>{_ANY_BASIS})(?P<after>)",
    )
]


def _fold(spelling: str) -> str:
    folded = unicodedata.normalize("NFKC", spelling.replace("º", "°")).lower().replace("μ", "u")
    folded = re.sub(r"[\s·.*]([a-z]+)\^?[-−]1$", r"/\1", folded)  # mg L-1
    return re.sub(r"[\s^_]|(?:@|at) ?25 ?°?c$", "", folded)


_SIZES = {unit: (quantity, size) for quantity, units in _TABLE.items() for unit, (size, _) in units.items()}
_SPELLINGS = {
    _fold(spelling): unit
    for units in _TABLE.values()
    for unit, (_, others) in units.items()
    for spelling in [unit, *filter(None, others.split("|"))]
}


def basis_name(spelling: str) -> str:
    """N for "n" or "氮", NO3 for "NO3-"; an unknown basis as it is written."""
    return _BASIS_SPELLINGS.get(_fold(spelling).rstrip("+-−"), spelling)


@lru_cache(maxsize=1024)
def split_basis(unit: str) -> tuple[str, str | None]:
    """The canonical unit and its basis: "mg N/l" is ("mg/L", "N")."""
    bare, basis = unit.strip(), None
    for form in _BASIS_FORMS if len(bare) <= _LONGEST_SPELLING else ():
        if found := form.fullmatch(unicodedata.normalize("NFKC", bare)):
            bare, basis = found["before"] + found["after"], basis_name(found["basis"])
            break
    return _SPELLINGS.get(_fold(bare), bare), basis


def canonical(unit: str) -> str:
    bare, basis = split_basis(unit)
    return f"{bare} as {basis}" if basis else bare


def symbol(unit: str) -> str:
    """The unit as it is printed: °C for degC, µg/L for ug/l."""
    if not (is_known(unit) and split_basis(unit)[0]):
        return unit
    printed = canonical(unit)
    for plain, sign in _SYMBOLS.items():
        printed = printed.replace(plain, sign)
    return printed


def is_known(unit: str) -> bool:
    return split_basis(unit)[0] in _SIZES


def same_unit(a: str, b: str) -> bool:
    """Whether a number means the same in both."""
    try:
        return conversion(a, b) == (1, 0)
    except InputError:
        return False


def conversion(from_unit: str, to_unit: str) -> tuple[float, float]:
    """The factor and offset in `to = from * factor + offset`. A unit with no basis takes the other's."""
    (source, source_basis), (target, target_basis) = split_basis(from_unit), split_basis(to_unit)
    by_unit, by_basis = _ratio(source, target, _SIZES), _ratio(target_basis, source_basis, _BASES)
    if by_unit is None or by_basis is None:
        raise InputError(f"'{from_unit}' cannot be converted to '{to_unit}'.")
    # Rounded so that cm to mm is exactly 10.
    factor = float(f"{by_unit * by_basis:.15g}")
    return factor, _ZERO_DEGC.get(target, 0.0) - _ZERO_DEGC.get(source, 0.0) * factor


def _ratio(a: str | None, b: str | None, sizes: dict[str, tuple[str, float]]) -> float | None:
    if a is None or b is None or a == b:
        return 1.0
    if a in sizes and b in sizes and sizes[a][0] == sizes[b][0]:
        return sizes[a][1] / sizes[b][1]
    return None
