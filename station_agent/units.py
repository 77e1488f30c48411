"""The units of water measurements, under the spellings people use, and conversions between them.

A unit may end in a basis: what is counted, as in "mg/L as N", or the zero that it is counted from, as in "m bgl" and
"psig". It may begin with a power of ten, as in "0.1 mm". A unit that is not in the table equals only itself.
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
        "m": (1, "meter|meters|metre|metres|米|mètre|mètres"),
        "cm": (0.01, "centimeter|centimeters|centimetre|centimetres|厘米"),
        "mm": (0.001, "millimeter|millimeters|millimetre|millimetres|毫米"),
        "km": (1000, "千米"),
        "ft": (_FOOT_M, "foot|feet"),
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
        "psi": (6.894757293168, ""),
        "atm": (101.325, ""),
        "mmHg": (0.133322387415, "torr|mm/hg|millimetersofmercury"),
        "inHg": (3.386388640341, ""),
        "mH2O": (_WATER_METRE_KPA, "mwc|mws|mofwater"),
        "cmH2O": (_WATER_METRE_KPA / 100, "cmwc|cmofwater"),
        "mmH2O": (_WATER_METRE_KPA / 1000, ""),
        "ftH2O": (_WATER_METRE_KPA * _FOOT_M, "ftofwater|feetofwater"),
        "inH2O": (_WATER_METRE_KPA * 0.0254, "inofwater|inchesofwater"),
    },
    "temperature": {
        # U+FFFD is what is left of a degree sign that an editor could not decode.
        "degC": (1, "°c|c|oc|\ufffdc|celsius|degreec|degreesc|degreecelsius|degreescelsius|gradencelsius|cel|摄氏度"),
        "degF": (5 / 9, "°f|f|\ufffdf|fahrenheit|degreesf|degreefahrenheit|degreesfahrenheit"),
        "K": (1, "kelvin"),
    },
    "flow": {
        "m3/s": (1, "cms|cumec|cumecs|m3/sec|cubicmeterspersecond|cubicmeterpersecond|立方米/秒|立方米每秒"),
        "m3/min": (1 / 60, ""),
        "m3/h": (1 / 3600, "m3/hr|立方米/小时"),
        "m3/d": (1 / 86400, "m3/day|立方米/天|立方米/日"),
        "ML/d": (1000 / 86400, "ml/day|megalitresperday|megaliterperday"),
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
        "mm/d": (0.001 / 86400, "mm/day|mmperday"),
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
    "turbidity": {"NTU": (1, "nephelometricturbidityunit|nephelometricturbidityunits"), "FNU": (1, ""), "FTU": (1, "")},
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
    "share": {"%": (1, "percent|pct|percentofsaturation|%local|%sat|%saturatn|%saturation|%rh")},
    "none": {"": (1, "无量纲|ph|phunit|phunits|unitéph|none|su|s.u.|stdunits|standardunits|unitless|dimensionless|-")},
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
_BASIS_SPELLINGS |= {"nitrogen": "N", "phosphorus": "P", "nitrate": "NO3", "nitrite": "NO2", "ammonium": "NH4"}
_BASIS_SPELLINGS |= {"o": "O2", "s2": "S", "so42": "SO4", "po43": "PO4"}

# The zero that a length or a pressure is counted from -> (its kind, how it is written after the unit). The first of
# each kind says no more than the kind, and so agrees with the others of that kind. They do not agree with each other.
_ABOVE = r"(?:(?:above|over|rel(?:ative)?\.? ?(?:to)?|t\.?o\.?v\.?|[üu]\.?|über) ?)?(?:the )?"
_ZEROS = {
    "asl": (
        "elevation",
        r"a\.?m?\.?s\.?l\.?|[+]?msl|(?:above|over) (?!.*(?:ground|land|surface|sensor|bed|bottom|ga[u]?ge)).+"
        r"|elev(?:ation)?|[üu]\.? ?m\.?|[sö]\.? ?[nl]\.? ?m\.?|n\.?p\.?m\.?|海拔|高程|标高",
    ),
    "NAP": ("elevation", rf"{_ABOVE}n\.?a\.?p\.?"),
    "AOD": ("elevation", rf"a\.?o\.?d\.?|{_ABOVE}(?:odn?|ordnance datum.*)"),
    "AHD": ("elevation", rf"{_ABOVE}ahd"),
    "NGF": ("elevation", rf"{_ABOVE}ngf"),
    "TAW": ("elevation", rf"{_ABOVE}taw"),
    "NHN": ("elevation", rf"{_ABOVE}nh?n"),
    "ü.A.": ("elevation", r"[üu]\.? ?a\.?|über adria"),
    "NAVD88": ("elevation", rf"{_ABOVE}navd(?: ?(?:of )?(?:19)?88)?"),
    "NGVD29": ("elevation", rf"{_ABOVE}ngvd(?: ?(?:of )?(?:19)?29)?"),
    "黄海高程": ("elevation", r"(?:(?:19)?56年?)?黄海(?:高程系?|基面)?"),
    "85高程": ("elevation", r"(?:国家)?(?:19)?85(?:国家)?(?:高程(?:基准)?|基准|基面)"),
    "吴淞高程": ("elevation", r"吴淞(?:高程系?|基面)?"),
    "depth": ("depth", r"below .+|depth|埋深"),
    "bgl": (
        "depth",
        r"b\.?[gl]\.?[ls]\.?|below (?:the )?(?:ground|land|surface).*|(?:t\.?o\.?v\.? ?)?mv|u\.? ?gok|地面以下",
    ),
    "btoc": (
        "depth",
        r"btoc|bmp|below (?:the )?(?:top of casing|toc|casing|measuring point|mp)"
        r"|t\.?o\.?v\.? ?mp|u\.? ?[pr]ok|井口以下",
    ),
    "gauge": ("gauge", r"g|gau?ge|表压"),
    "absolute": ("absolute", r"a|abs\.?|absolute|绝压"),
}
_ENDS_IN_ZERO = re.compile(rf"(?:{'|'.join(pattern for _, pattern in _ZEROS.values())})\)?$", re.IGNORECASE)
_LONGEST_BEFORE_ZERO = len("centimetres")
_QUANTITY_OF_KIND = {"elevation": "length", "depth": "length", "gauge": "pressure", "absolute": "pressure"}
_GENERAL_ZEROS = ("asl", "depth")
_JOINED = {"psi gauge": "psig", "psi absolute": "psia"} | {
    f"m {z}": f"m{z}" for z in ("asl", "NAP", "AOD", "bgl", "btoc")
}
_SCALED = re.compile(r"(0?[.,]0*1|10+|10\^-?\d|1/10+) ?([^\d\s.,^].*)")
_ANY_BASIS = "|".join(sorted(_BASIS_SPELLINGS, key=len, reverse=True))
_LONGEST_SPELLING = 100  # the time that these patterns take grows with the square of the length
_BASIS_FORMS = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        r"(?P<before>.*?)[\s,(]+as\s*(?:(?:no[23]|nh[34]|po4)-(?=[np]))?(?P<basis>[\w+-]+)\)?(?P<after>)",
        r"(?P<before>.*?)[\s,(]*以\s*(?P<basis>[^计]+?)\s*计\)?(?P<after>)",
        rf"(?P<before>[muμn]?g)[\s(-]*(?:(?:no[23]|nh[34]|po4)-)?(?P<basis>{_ANY_BASIS})\)?(?P<after>\s*/\s*l)",
        rf"(?P<before>.*/l)[\s-]+(?:(?:no[23]|nh[34]|po4)-)?(?P<basis>{_ANY_BASIS})(?P<after>)",
    )
]


def _fold(spelling: str) -> str:
    folded = unicodedata.normalize("NFKC", spelling.replace("º", "°")).lower().replace("μ", "u")
    folded = re.sub(r"[\s·.*]([a-z]+)\^?[-−]1$", r"/\1", folded)  # mg L-1
    return re.sub(r"[\s^_]|(?:@|at) ?25 ?(?:°|deg(?:rees)? )?c(?:elsius)?$", "", folded)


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
    """The canonical unit and its basis: "mg N/l" is ("mg/L", "N"), and "feet below ground" is ("ft", "bgl")."""
    bare, basis = unit.strip(), None
    if _fold(bare) in _SPELLINGS or len(bare) > _LONGEST_SPELLING:
        return _SPELLINGS.get(_fold(bare), bare), None
    plain = " ".join(unicodedata.normalize("NFKC", bare).split())
    if with_zero := _split_zero(plain):
        return with_zero
    for form in _BASIS_FORMS:
        if found := form.fullmatch(plain):
            bare, basis = found["before"] + found["after"], basis_name(found["basis"])
            return _SPELLINGS.get(_fold(bare), bare), basis
    return bare, None


def _split_zero(unit: str) -> tuple[str, str] | None:
    for cut in range(1, min(len(unit), _LONGEST_BEFORE_ZERO + 1)) if _ENDS_IN_ZERO.search(unit) else ():
        if bare := _SPELLINGS.get(_fold(unit[:cut])):
            rest = unit[cut:].strip(" ,()+-_")
            fitting = [
                zero
                for zero, (kind, pattern) in _ZEROS.items()
                if _QUANTITY_OF_KIND[kind] == _SIZES[bare][0] and re.fullmatch(pattern, rest, re.IGNORECASE)
            ]
            if fitting:
                return bare, fitting[-1]  # the most exact
    return None


def with_basis(unit: str, basis: str | None) -> str:
    """The reverse of `split_basis`."""
    if basis in _ZEROS:
        return _JOINED.get(f"{unit} {basis}", f"{unit} {basis}")
    return f"{unit} as {basis}" if basis else unit


def canonical(unit: str) -> str:
    return with_basis(*split_basis(unit))


def zero_kind(unit: str) -> str | None:
    """Whether a unit says that it is of an "elevation", a "depth", or a "gauge" or "absolute" pressure."""
    basis = split_basis(unit)[1]
    return _ZEROS[basis][0] if basis in _ZEROS else None


def without_zero(unit: str) -> str:
    """The unit of a difference between two readings: "m" for "m bgl"."""
    return split_basis(unit)[0] if zero_kind(unit) else unit


def quantity(unit: str) -> str | None:
    """What a known unit measures, such as "length"."""
    return _SIZES.get(split_basis(_split_scale(unit)[1])[0], (None, 0))[0]


def power_of_ten(unit: str) -> float:
    """0.1 for "0.1 mm", and 1 for a plain unit."""
    return _split_scale(unit)[0]


def _split_scale(unit: str) -> tuple[float, str]:
    """The power of ten before a unit, and the rest: (0.1, "mm") for "0.1 mm"."""
    if is_known(unit) or not (found := _SCALED.fullmatch(unit.strip())):
        return 1.0, unit
    dividend, _, divisor = found[1].replace(",", ".").replace("10^", "1e").partition("/")
    return float(dividend) / float(divisor or 1), found[2]


def symbol(unit: str) -> str:
    """The unit as it is printed: °C for degC, µg/L for ug/l."""
    if not (is_known(unit) and split_basis(unit)[0]):
        return unit
    printed = canonical(without_zero(unit))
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


def keeps_meaning(old: str, new: str) -> bool:
    """Whether readings in `old` may be labelled `new`. A basis may be added, but not dropped and then replaced."""
    before, after = split_basis(old)[1], split_basis(new)[1]
    return same_unit(old, new) and (before in (None, after) or (before in _GENERAL_ZEROS and after is not None))


def conversion(from_unit: str, to_unit: str) -> tuple[float, float]:
    """The factor and offset in `to = from * factor + offset`. A unit with no basis takes the other's."""
    (source_scale, unscaled_source), (target_scale, unscaled_target) = _split_scale(from_unit), _split_scale(to_unit)
    (source, source_basis), (target, target_basis) = split_basis(unscaled_source), split_basis(unscaled_target)
    by_unit, by_basis = _ratio(source, target, _SIZES), _ratio(target_basis, source_basis, _BASES)
    if source_basis in _ZEROS and target_basis in _ZEROS and by_basis is None:
        same_kind = _ZEROS[source_basis][0] == _ZEROS[target_basis][0]
        if not (same_kind and (source_basis in _GENERAL_ZEROS or target_basis in _GENERAL_ZEROS)):
            raise InputError(f"'{from_unit}' cannot be converted to '{to_unit}': they count from different zeros.")
        by_basis = 1.0
    if by_unit is None or by_basis is None:
        raise InputError(f"'{from_unit}' cannot be converted to '{to_unit}'.")
    factor = by_unit * by_basis
    offset = _ZERO_DEGC.get(target, 0.0) - _ZERO_DEGC.get(source, 0.0) * float(f"{factor:.15g}")
    # Rounded so that cm to mm is exactly 10.
    return float(f"{factor * source_scale / target_scale:.15g}"), offset / target_scale


def _ratio(a: str | None, b: str | None, sizes: dict[str, tuple[str, float]]) -> float | None:
    if a is None or b is None or a == b:
        return 1.0
    if a in sizes and b in sizes and sizes[a][0] == sizes[b][0]:
        return sizes[a][1] / sizes[b][1]
    return None
