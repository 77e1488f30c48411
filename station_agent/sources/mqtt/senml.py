"""SenML (RFC 8428): a list of records in which base fields hold for the records after them."""

from collections.abc import Mapping
from typing import Any

from station_agent.languages import Text
from station_agent.sources.payload import BadPayload, raw_value

RELATIVE_BELOW_S = 2**28  # a smaller time counts from now

_BASES = frozenset({"bn", "bt", "bu", "bv", "bs", "bver"})
_VALUES = ("v", "vb", "vs", "s")
_LABELS = _BASES | {"n", "u", "t", "ut", "vd", *_VALUES}
_VERSION = 10
_SECONDARY_UNITS_VERSION = 26  # RFC 9100: version 10 with the units of RFC 8798, such as mg/l
_UNITS = {"Cel": "degC", "%EL": "%", "lx": "lux"}  # those that units.py spells in another way
_LONGEST_NAME = 500


class Name(str):
    """A record's own name, which `where` may also give with its base name in front."""

    full: str


def is_pack(records: list[Any], envelope: object = None) -> bool:
    """Whether a list is SenML: it has a base field, or nothing but SenML's labels with SenML's meanings."""
    if not records or not all(isinstance(record, dict) for record in records):
        return False
    if not any(label in record for record in records for label in _VALUES):
        return False
    if not all(isinstance(raw_value(record.get(label, 0)), float) for record in records for label in ("t", "bt")):
        return False
    if any(isinstance(record.get("bn", record.get("n")), str) for record in records) and any(
        isinstance(each, dict) and not _BASES.isdisjoint(each) for each in (envelope, *records)
    ):
        return True
    return all(
        isinstance(record.get("n"), str)
        and record.keys() <= _LABELS
        and not 0 < _number(record, "t") < RELATIVE_BELOW_S
        for record in records
    )


def resolve(records: list[Any], envelope: object = None) -> list[tuple[dict[str, object], float]]:
    """Each record with its base fields applied, and its time in seconds, which is 0 where it has none.

    A record also holds its value under its name, so that `field` can be that name. The drafts before the RFC, which
    LwM2M still follows, put the base fields on an `envelope` around the list.
    """
    base = {label: envelope[label] for label in _BASES & envelope.keys()} if isinstance(envelope, dict) else {}
    resolved = []
    for record in records:
        base |= {label: record[label] for label in _BASES & record.keys()}
        if unknown := next((label for label in record if label.endswith("_")), None):
            raise BadPayload(
                Text(
                    f"its SenML field {unknown[:40]!r} must be understood, and is not. Turn that extension off",
                    f"不支持其中必须识别的 SenML 字段 {unknown[:40]!r}。请关闭该扩展",
                )
            )
        if (version := _number(base, "bver")) > _VERSION and version != _SECONDARY_UNITS_VERSION:
            raise BadPayload(
                Text(
                    f"it is SenML of version {version:g}. Have the sender use version {_VERSION}",
                    f"SenML 版本为 {version:g}。请让发送方使用版本 {_VERSION}",
                )
            )
        resolved.append((_resolved(record, base), _number(base, "bt") + _number(record, "t")))
    return resolved


def _resolved(record: Mapping[str, Any], base: Mapping[str, Any]) -> dict[str, object]:
    name, base_name = Name(record.get("n", "")), base.get("bn", "")
    if not isinstance(base_name, str) or len(base_name) > _LONGEST_NAME:
        raise BadPayload(
            Text(
                f"its SenML base name is not text of up to {_LONGEST_NAME} characters",
                f"SenML 基础名称应为不超过 {_LONGEST_NAME} 个字符的文本",
            )
        )
    name.full = base_name + name
    fields = {label: value for label, value in record.items() if label not in _BASES and label != "t"}
    fields |= {"bn": base_name, "n": name}
    if isinstance(unit := record.get("u", base.get("bu")), str):
        fields["u"] = _UNITS.get(unit, unit)
    for label, base_label in (("v", "bv"), ("s", "bs")):
        if base_label in base and isinstance(value := raw_value(fields.get(label)), float):
            fields[label] = float(f"{value + _number(base, base_label):.15g}")
    # A sum is not the quantity that its name and unit stand for, so it is read only as `s`.
    held = next((label for label in ("v", "vb", "vs") if label in fields), None)
    return ({name: fields[held], name.full: fields[held]} if held else {}) | fields


def _number(fields: Mapping[str, Any], label: str) -> float:
    value = raw_value(fields.get(label, 0))
    if not isinstance(value, float):
        raise BadPayload(Text(f"its SenML field `{label}` is not a number", f"SenML 字段 `{label}` 不是数字"))
    return value
