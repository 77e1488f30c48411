"""The channels' values out of one record."""

from collections.abc import Mapping

from msgspec import Struct

from station_agent.errors import InputError
from station_agent.files.values import read_limit
from station_agent.languages import Text, zh
from station_agent.quality.channel import status_point
from station_agent.records import QUALIFIERS, RawValue
from station_agent.sources.mqtt.senml import Name
from station_agent.sources.mqtt.settings import Point, Wanted
from station_agent.sources.mqtt.splitting import Record
from station_agent.sources.payload import ABSENT, Path, lookup, parse_path, pick, raw_value
from station_agent.units import conversion

Conditions = tuple[tuple[Path, Wanted], ...]

_TRUTHS = {"true": 1, "false": 0}
_SENML_UNIT: Path = ("u",)


class Group(Struct, frozen=True):
    """Points that take the same records, and their paths in such a record."""

    where: Conditions
    paths: dict[str, Path]

    def takes(self, record: Record) -> bool:
        return all(_is(record.find(path), wanted) for path, wanted in self.where)


def plain_values(document: object, groups: list[Group]) -> dict[str, RawValue]:
    """The values of a message that is one record and states no units. Most are, so this is kept quick."""
    values: dict[str, RawValue] = {}
    for group in groups:
        for path, wanted in group.where:
            if not _is(lookup(document, path), wanted):
                break
        else:
            values |= pick(document, group.paths)
    return values


def grouped(points: Mapping[str, Point], paths: Mapping[str, Path]) -> list[Group]:
    groups: dict[Conditions, Group] = {}
    for name, point in points.items():
        where = tuple((parse_path(path), wanted) for path, wanted in point.where.items())
        groups.setdefault(where, Group(where, {})).paths[name] = paths[name]
    return list(groups.values())


def _is(found: object, wanted: Wanted) -> bool:
    """Text and whole numbers are compared as they are written: as floats, two long device ids could be equal."""
    if type(found) in (dict, list):
        return False
    if isinstance(found, Name) and found.full == wanted:
        return True
    if isinstance(wanted, str):
        return _TRUTHS.get(wanted.lower()) == found if isinstance(found, bool) else str(found) == wanted
    if isinstance(found, int):
        return found == wanted
    if isinstance(found, str) and (word := found[:6].lower()) in _TRUTHS:
        return _TRUTHS[word] == wanted
    if isinstance(wanted, int) and abs(wanted) > 2**53:
        return found == str(wanted)
    return raw_value(found) == wanted


class Picker:
    """Reads the records of one message, and gathers what is wrong with them in `problems`."""

    def __init__(self, points: Mapping[str, Point], unit_paths: Mapping[str, Path]) -> None:
        self.problems: list[Text] = []
        self.mixed: set[str] = set()  # points that several SenML names fit
        self._points = points
        self._unit_paths = unit_paths
        self._senml_names: dict[str, str] = {}

    def values(self, record: Record, groups: list[Group], *, own_status: bool = False) -> dict[str, RawValue]:
        """A status word that the record lacks is looked for around it, unless only its `own_status` counts."""
        values: dict[str, RawValue] = {}
        for group in groups:
            if not group.where or group.takes(record):
                values |= pick(record.fields, group.paths)
                for name in list(values) if record.around and not own_status else ():
                    word = status_point(name)
                    in_group = word in group.paths and word not in values
                    if in_group and (found := record.find(group.paths[word])) is not ABSENT:
                        values[word] = raw_value(found)
        if record.senml_s is not None:
            self._keep_apart(record, values)
        if record.senml_s is not None or self._unit_paths:
            self._convert(record, values)
        return values

    def _keep_apart(self, record: Record, values: Mapping[str, RawValue]) -> None:
        own = record.find(("n",))
        assert isinstance(own, Name)
        for name in values.keys() - self.mixed:
            if (first := self._senml_names.setdefault(name, own.full)) != own.full:
                self.mixed.add(name)
                self.problems.append(
                    Text(
                        f"both {first[:80]!r} and {own.full[:80]!r} fit {name.splitlines()[0]}. "
                        'Give the channel the whole name: where = { n = "NAME" }',
                        f"{first[:80]!r} 和 {own.full[:80]!r} 都与 {name.splitlines()[0]} 匹配。请为通道写出完整名称："
                        f'where = {{ n = "NAME" }}',
                    )
                )

    def _convert(self, record: Record, values: dict[str, RawValue]) -> None:
        """Bring each value into its channel's unit, or take it out."""
        for name, value in list(values.items()):
            point = self._points[name]
            path = self._unit_paths.get(name, _SENML_UNIT if record.senml_s is not None else None)
            # A channel with a `scale` of its own has said what the number means.
            if not path or not point.unit or point.scale is not None or value is None or value in point.missing:
                continue
            stated = record.find(path)
            if stated is ABSENT and not point.unit_field:
                continue
            try:
                values[name] = _converted(value, stated, point)
            except InputError as problem:
                del values[name]
                self.problems.append(Text(f"{name} {problem}", f"{name} {zh(problem)}"))


def _converted(value: float | str, stated: object, point: Point) -> RawValue:
    if not isinstance(stated, str):
        raise InputError(
            Text(
                f"comes with no unit at `{point.unit_field}`. Correct `unit_field`, or leave it out",
                f"在 `{point.unit_field}` 处没有单位。请更正或删除 `unit_field`",
            )
        )
    try:
        factor, shift = conversion(stated[:80], point.unit)
    except InputError:
        cure = (
            Text("leave `unit_field` out and give", "删除 `unit_field` 并用")
            if point.unit_field
            else Text("give", "用")
        )
        raise InputError(
            Text(
                f"comes in {stated[:80]!r}, which cannot be converted to the channel's {point.unit!r}. "
                f"Correct `unit`, or {cure} the factor as `scale` (1 for none)",
                f"的单位为 {stated[:80]!r}，无法换算为通道的 {point.unit!r}。请更正 `unit`，"
                f"或{cure.zh} `scale` 给出换算系数（无需换算则填 1）",
            )
        ) from None
    if (factor, shift) == (1, 0):
        return value
    if shift and point.offset and not point.unit_field:
        raise InputError(
            Text(
                f"comes in {stated!r}, and its `offset` may or may not be the conversion to {point.unit!r}. "
                'Add scale = 1 if it is, or unit_field = "u" if it is not',
                f"的单位为 {stated!r}，无法确定其 `offset` 是否用于换算为 {point.unit!r}。如果是，请加上 scale = 1；"
                '如果不是，请加上 unit_field = "u"',
            )
        )
    if isinstance(value, float):
        return raw_value(float(f"{value * factor + shift:.12g}"))
    if (limit := read_limit(value)) and limit[0] is not None:
        return f"{QUALIFIERS[limit[1]]}{limit[0] * factor + shift:.12g}"
    return value
