"""Chinese and English names of water indicators, and the keys that the standards and channels know them by."""

import re
import unicodedata
from functools import lru_cache

from msgspec import Struct

from station_agent import units
from station_agent.errors import InputError
from station_agent.files.table import Column, column_option

CACHED_HEADINGS = 16_384  # more than the widest table has, or a cache would never hit

# Key -> its other names, matched by fold.
_NAMES = {
    "temp": "temperature|water temperature|water temp|wtemp|wtmp|temp water|temperature of water|wassertemperatur"
    "|watertemperatuur|température de l'eau|水温|温度|水体温度",
    "ph": "ph值|ph value|ph-wert|potentiel en hydrogène|zuurgraad|酸碱度|氢离子浓度指数",
    "do": "dissolved oxygen|oxygen|odo|rdo|ldo|hdo|optical do|diss oxygen|oxygen diss|dissolved o2|o2|diss o2"
    "|sauerstoff|zuurstof"
    "|oxygène dissous|溶解氧|溶氧|溶氧量|溶解氧量|含氧量|溶氧值",
    "codmn": "permanganate index|permanganate value|imn|oxygen demand (permanganate)"
    "|高锰酸盐指数|高锰酸钾指数|高锰酸盐|高锰酸指数|高锰指数|高指|耗氧量",
    "codcr": "dichromate cod|重铬酸盐指数",
    "cod": "chemical oxygen demand|csb|dco|化学需氧量|化学耗氧量",
    "bod5": "bod|5-day bod|biochemical oxygen demand|bod 5 day|bod 5 day atu|dbo5|bsb5"
    "|五日生化需氧量|生化需氧量|5日生化需氧量|五日生物需氧量|生物需氧量",
    "nh3n": "nh4n|ammonia nitrogen|ammonium nitrogen|ammoniacal nitrogen|ammonia n|ammonium n|ammoniacal n"
    "|氨氮|铵氮|氨态氮|铵态氮",
    "no3n": "nitrate nitrogen|nitrate n|硝酸盐氮|硝酸氮|硝态氮|硝氮",
    "no2n": "nitrite nitrogen|nitrite n|亚硝酸盐氮|亚硝酸氮|亚硝态氮|亚硝氮",
    "tn": "total nitrogen|nitrogen total|total n|tot n|n tot|总氮|全氮",
    "din": "inorganic nitrogen|dissolved inorganic nitrogen|无机氮",
    "nh3_unionised": "un-ionised ammonia|un-ionized ammonia|非离子氨",
    "tp": "total phosphorus|total phosphorous|phosphorus total|phosphorus unfiltered|total p|tot p|p tot"
    "|phosphore total|total phos|pges|gesamtphosphor|总磷|全磷",
    "po4p": "phosphate p|srp|soluble reactive phosphorus|orthophosphate p|reactive phosphorus"
    "|reactive phosphate|active phosphate|活性磷酸盐|无机磷",
    "hardness": "total hardness|th|总硬度|硬度",
    "tds": "total dissolved solids|溶解性总固体|溶解性固体|总溶解固体",
    "so4": "so42|sulfate|sulphate|硫酸盐|硫酸根",
    "cl": "chloride|chlorures|氯化物|氯离子",
    "f": "fluoride|氟化物|氟离子|氟",
    "iodide": "碘化物",
    "cn": "cyanide|氰化物",
    "sulfide": "sulphide|硫化物",
    "fe": "iron|tfe|铁|全铁",
    "mn": "manganese|mn2+|锰",
    "cu": "copper|cu2+|铜",
    "zn": "zinc|zn2+|锌",
    "al": "aluminium|aluminum|al3+|铝",
    "na": "sodium|钠|钠离子",
    "se": "selenium|硒",
    "as": "arsenic|砷",
    "hg": "mercury|汞",
    "cd": "cadmium|cd2+|镉",
    "pb": "lead|pb2+|铅",
    "ni": "nickel|镍",
    "cr": "chromium|铬",
    "cr6": "cr(vi)|chromium (vi)|chromium (hexavalent)|hexavalent chromium|六价铬|铬(六价)",
    "phenols": "volatile phenols|volatile phenol|挥发酚|挥发性酚|挥发性酚类|挥发酚类",
    "oil": "petroleum|petroleum hydrocarbons|石油类|油类|石油",
    "las": "anionic surfactants|mbas|anionic surfactant|阴离子表面活性剂|阴离子洗涤剂|阴离子合成洗涤剂",
    "faecal_coliform": "faecal coliforms|fecal coliform|fecal coliforms|粪大肠菌群|粪大肠杆菌|粪大肠菌群数",
    "total_coliform": "total coliforms|总大肠菌群|大肠菌群",
    "colony_count": "菌落总数|细菌总数",
    "colour": "color|色|色度",
    "odour": "odor|odour and taste|嗅和味|臭和味",
    "visible": "visible matter|肉眼可见物",
    "turbidity": "turb|trübung|turbidité|浑浊度|浊度",
    "chloroform": "trichloromethane|chcl3|三氯甲烷|氯仿",
    "ccl4": "carbon tetrachloride|tetrachloromethane|四氯化碳",
    "benzene": "苯",
    "toluene": "甲苯",
    "bap": "benzo(a)pyrene|苯并(a)芘",
    "hch": "六六六",
    "ddt": "滴滴涕",
    "malathion": "马拉硫磷",
    "parathion_methyl": "methyl parathion|甲基对硫磷",
    "gross_alpha": "总α放射性|总α",
    "gross_beta": "总β放射性|总β",
    "co60": "cobalt-60|60co|钴-60",
    "sr90": "strontium-90|90sr|锶-90",
    "ru106": "ruthenium-106|106ru|钌-106",
    "cs134": "caesium-134|cesium-134|134cs|铯-134",
    "cs137": "caesium-137|cesium-137|137cs|铯-137",
    "ss_added": "man-made suspended solids",
    "level": "water level|groundwater level|water course level|stage|gage height|gauge height|wasserstand"
    "|grundwasserstand|stand|waterstand|grondwaterstand|stijghoogte"
    "|niveau d'eau|livello|nivel|vodostaj|niveau nappe eau|水位|地下水位|水位高程|水位标高",
    "rain": "rainfall|rainfall amount|precipitation|precip|niederschlag|neerslag|降水量|降雨量|雨量|降水|降雨",
    "evap": "evaporation|蒸发量|蒸发",
    "pumping": "abstraction|开采量",
    "flow": "discharge|streamflow|water course discharge|abfluss|durchfluss|debiet|débit|portata|caudal|流量",
    "ec": "conductivity|electrical conductivity|specific conductivity|specific conductance|spcond"
    "|conductivity at 25 c|electrical conductivity @ 25c|leitfähigkeit|conductivité|电导率|电导",
    "salinity": "sal|盐度",
    "orp": "redox|氧化还原电位",
    "toc": "total organic carbon|总有机碳",
    "chla": "chlorophyll|chlorophyll a|叶绿素|叶绿素a|叶绿素α",
}
# Laboratories report these either as the element or as the whole ion, up to 4.4 times apart.
# Key -> (the element, the ion, names that do not say which).
_TWO_BASES = {
    "no3n": ("N", "NO3", "no3|nitrate|nitrates|硝酸盐|硝酸根"),
    "no2n": ("N", "NO2", "no2|nitrite|nitrites|亚硝酸盐|亚硝酸根"),
    "nh3n": ("N", "NH4", "nh3|nh4|nh3+nh4|ammonia and ammonium|ammonia|ammonium|氨|铵|铵根|铵盐"),
    "po4p": (
        "P",
        "PO4",
        "po4|po43|phosphate|phosphates|orthophosphate|orthophosphates|orthophosphate reactive|磷酸盐|正磷酸盐",
    ),
}
_BASIS_OF_KEY = dict.fromkeys(["nh3n", "no3n", "no2n", "tn", "din", "nh3_unionised"], "N") | {"tp": "P", "po4p": "P"}
STATED_BASIS = re.compile(r"以\s?([^计]{1,12}?)\s?计|(?<=[\s,(_])as[\s_](?:\w+-(?=[NP]))?([A-Z][A-Za-z\d+-]*|[np]\b)")
# Which fraction was analysed, or where, does not change the indicator.
_EITHER_END = "total|dissolved|(?:un)?filtered|field|insitu|lab(?:oratory)?|现场|野外|室内|实验室"
_FRACTION = re.compile(
    rf"^(?:{_EITHER_END}|总|溶解态?)|(?:{_EITHER_END}|totalrecoverable|湖库|浓度|含量|conc|concentration)$"
)
_NEUTRAL = re.compile(rf"{_EITHER_END}|totalrecoverable|water|mean|conc|concentration|optical")
_LOGGER_SUFFIX = re.compile(r"(?:_(?:[mu]g_?l|[fn]tu|avg))+$", re.IGNORECASE)  # as in DO_mgL_Avg
_SIMPLIFIED = str.maketrans(
    "總學鉛鎘銅鋅鉻錳鐵鎳濁導電溫數鹽揮發陰離劑腸糞價類態亞鹼",
    "总学铅镉铜锌铬锰铁镍浊导电温数盐挥发阴离剂肠粪价类态亚碱",
)
_HANGUL = re.compile("[가-힣]")  # Korean headings are known by the formula that follows them


class Match(Struct, frozen=True):
    key: str
    unit: str | None  # with the basis that the name implies
    unclear: bool  # neither name nor unit says whether the figure is the ion or its element
    is_key: bool  # the column is called by the key itself


def fold(name: str) -> str:
    """A name without its case, spaces and punctuation. What could not be decoded stays: it may have been a unit."""
    return re.sub(r"[^\w\ufffd]|_", "", unicodedata.normalize("NFKC", name).lower()).translate(_SIMPLIFIED)


_UNCLEAR = {fold(name): key for key, (_, _, names) in _TWO_BASES.items() for name in names.split("|")}
KEYS = {fold(name): key for key, names in _NAMES.items() for name in [key, *names.split("|")]} | _UNCLEAR


@lru_cache(maxsize=CACHED_HEADINGS)
def indicator_key(name: str, *, seawater: bool = False) -> str | None:
    key = KEYS.get(_known_name(STATED_BASIS.sub("", unicodedata.normalize("NFKC", name))))
    if key == "cod":  # chloride spoils the dichromate method, so at sea COD means the permanganate one
        return "codmn" if seawater else "codcr"
    return key


def match_column(column: Column, *, seawater: bool = False) -> Match | None:
    key = indicator_key(column.name, seawater=seawater)
    if key is None:
        return None
    name = unicodedata.normalize("NFKC", column.name)
    unit, basis = units.split_basis(column.unit) if column.unit is not None else (None, None)
    if basis is None and (stated := STATED_BASIS.search(name)):
        basis = units.basis_name(stated[1] or stated[2])
    if key == "colour" and unit == "度":
        unit = "Pt-Co"
    unclear = basis is None and _known_name(name) in _UNCLEAR
    if not unclear:
        basis = basis or _BASIS_OF_KEY.get(key)
    if unit is None and key in _TWO_BASES and basis != _TWO_BASES[key][0]:
        unclear = True  # with no unit to carry it, the ion's basis would be lost
    return Match(key, units.with_basis(unit, basis) if unit else unit, unclear, name.strip().lower() == key)


def unclear_basis(path: str, column: Column, match: Match) -> InputError:
    element, ion, _ = _TWO_BASES[match.key]
    target = f"{match.key}:{units.split_basis(match.unit or 'mg/L')[0]} as"
    return InputError(
        f"{path}: column '{column.heading}' does not say whether it is measured as {element} or as {ion}. "
        f"Pass {' or '.join(column_option(column.heading, f'{target} {basis}') for basis in (element, ion))}."
    )


def _known_name(name: str) -> str:
    """The folded spelling under which the table has this name, or an empty string."""
    whole = fold(_LOGGER_SUFFIX.sub("", name))
    for spelling in (whole, _FRACTION.sub("", whole)):
        if spelling in KEYS:
            return spelling
    # A name in parts, as in "氨氮(NH3-N)" or "Iron, water, filtered". All must agree: "Temperature (air)" is not temp.
    every = [fold(part) for part in re.split(r"[()\[\],]| / |(?<=[一-鿿])[\s/]*(?=[A-Za-z])", name)]
    if (without_medium := "".join(part for part in every if part != "water")) in KEYS:
        return without_medium
    parts = [
        part.removesuffix("法") for part in every if part and not (_HANGUL.search(part) or _NEUTRAL.fullmatch(part))
    ]
    if not parts or not all(part in KEYS for part in parts):
        return ""
    keys = {KEYS[part] for part in parts}
    if len(keys) > 1 and keys not in ({"cod", "codmn"}, {"cod", "codcr"}, {"cr", "cr6"}):
        return ""
    return min(parts, key=lambda part: part in _UNCLEAR or KEYS[part] in ("cod", "cr"))
