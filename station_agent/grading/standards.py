"""What a standard is: indicators, each with a limit for every class."""

from collections.abc import Iterable
from unicodedata import normalize

from msgspec import Struct

from station_agent import units
from station_agent.errors import InputError, suggestion

NUMERALS = ("I", "II", "III", "IV", "V", "VI", "VII", "VIII", "IX", "X")
PRESENCE = "0/1"  # the unit of what is either there or not, such as an odour
_UNSTATED_BASES = {"so4": "SO4", "sulfide": "S"}  # the standards take these for granted

_DRIFT_SHARE = 0.1


class Limits(Struct, frozen=True):
    """The maxima (sign 1) or the minima (sign -1) of one indicator, best class first."""

    sign: int
    values: tuple[float, ...]
    ideal: float  # where the class position is 0: none of a pollutant, the middle of a pH band
    strict: bool = False  # a value exactly on a limit fails it


class Indicator(Struct, frozen=True, kw_only=True):
    key: str
    name_en: str
    name_zh: str
    unit: str  # with its basis, as in "mg/L as N"; empty for pH
    sides: tuple[Limits, ...]  # two for a range; none where the table sets no limit
    possible: tuple[float, float]  # what water can hold; a value outside is a fault, not a measurement
    official: bool = True  # False where the official assessment leaves it out

    @property
    def limit_count(self) -> int:
        """How many classes have a limit. It is fewer than the table's where the last cells are empty."""
        return len(self.sides[0].values)

    @property
    def zero_drift(self) -> float:
        """How far under zero a sound probe may read: a tenth of the largest limit. Such a value grades as zero."""
        from_zero = self.possible[0] == 0 and len(self.sides) == 1 and self.needs_unit
        return _DRIFT_SHARE * max(self.sides[0].values, default=0.0) if from_zero else 0.0

    @property
    def needs_unit(self) -> bool:
        return self.unit not in ("", PRESENCE)

    def conversion_from(self, unit: str) -> tuple[float, float]:
        """The factor and offset that bring a value into the unit of the limits, or InputError."""
        if (self.unit, unit) in ((PRESENCE, ""), ("Pt-Co", "度")):  # Chinese laboratories give colour in "degrees"
            return 1.0, 0.0
        own, basis = units.split_basis(self.unit)
        basis = basis or _UNSTATED_BASES.get(self.key)
        return units.conversion(unit, f"{own} as {basis}" if basis else own)


def worse_than(label: str) -> str:
    """The label of water that does not meet the last class."""
    return f"worse than {label}"


class Standard(Struct, frozen=True, kw_only=True):
    name: str  # gb3838, or the stem of a user's table
    title: str
    water_body: str | None
    labels: tuple[str, ...]  # class 1 first; the last is the class of water that meets no limit
    acceptable: int  # the worst class that is not bad water
    indicators: dict[str, Indicator]

    @property
    def worst_class(self) -> int:
        return len(self.labels)

    @property
    def full_title(self) -> str:
        return f"{self.title} ({self.water_body})" if self.water_body else self.title

    def label(self, water_class: int) -> str:
        return self.labels[water_class - 1]

    def is_unnamed(self, water_class: int) -> bool:
        """Whether this is water that meets no limit, in a standard that gives such water no class of its own."""
        return water_class == self.worst_class and self.label(water_class) == worse_than(self.label(water_class - 1))

    def class_of(self, label: str | int) -> int:
        """The class that people write as III, iii, Ⅲ类, 3 or 第三类."""
        text = normalize("NFKC", str(label)).strip().casefold().rstrip(".。")
        text = text.removeprefix("class").removeprefix("第").removesuffix("类").removesuffix(".0").strip()
        last = self.worst_class - 1
        spellings = {"劣" + NUMERALS[last - 1].casefold(): last + 1, "劣" + "一二三四五六七八九"[last - 1]: last + 1}
        for number, own in enumerate(self.labels, 1):
            spellings |= dict.fromkeys((str(number), "一二三四五六七八九十"[number - 1], own.casefold()), number)
        if text not in spellings:
            raise InputError(f"'{label}' is not a class of {self.title}. Choose from: {', '.join(self.labels)}.")
        return spellings[text]

    def official(self) -> tuple[Indicator, ...]:
        """The indicators that count unless the user names others."""
        return tuple(indicator for indicator in self.indicators.values() if indicator.official and indicator.sides)

    def select(self, keys: Iterable[str]) -> tuple[Indicator, ...]:
        """The indicators that a user named, in that order, whether or not the official assessment counts them."""
        chosen = {}
        for key in filter(None, (key.strip().lower() for key in keys)):
            if key not in self.indicators:
                raise InputError(f"{self.title} has no indicator '{key}'. {suggestion(key, self.indicators)}")
            if not self.indicators[key].sides:
                raise InputError(
                    f"{self.title} sets no class limits for '{key}', so it cannot be graded. Leave it out."
                )
            chosen[key] = self.indicators[key]
        if not chosen:
            raise InputError(f"No indicator is named. Choose from: {', '.join(self.indicators)}.")
        return tuple(chosen.values())
