"""Text such as `level=3.21,temp=11.2`, read into the same shape as JSON. Every value stays text."""

import re

Pairs = dict[str, str]

_CHUNK = re.compile(r'(?:"[^"]*+"|[^,;&|\r\n])++')  # up to a separator that is outside quotes
_SPACED_PAIR = re.compile(r'\s*+([^\s="]++)\s*+=\s*+((?:"[^"]*+"|[^\s=]++(?!\s*+=)|\s++)*+)')
_COLON_AFTER_KEY = re.compile(r"(?<![^\s,;&|])([^\W\d][\w.-]*+)[ \t]*+:")
# InfluxDB's line protocol: measurement,tag=a field=1i,other=2 1767225600000000000
_WORD = r'(?:\\.|[^\s,="\\])++'
_INFLUX_PAIR = rf'({_WORD})=("(?:\\.|[^"\\])*+"|{_WORD})'
_INFLUX_LINE = re.compile(
    rf"(?P<measurement>{_WORD})(?P<tags>(?:,{_INFLUX_PAIR})*+) "
    rf"(?P<fields>{_INFLUX_PAIR}(?:,{_INFLUX_PAIR})*+)(?: (?P<time>\d++))?"
)
_LONGEST_KEY = 100


class RepeatedKey(Exception):
    """One record gives two values for a key."""


def read_pairs(text: str) -> Pairs | list[Pairs] | None:
    """One record, or one for each line where the lines repeat their keys. None if the text is not such pairs."""
    lines = [line.strip() for line in text.splitlines() if line.strip()]
    influx = [_INFLUX_LINE.fullmatch(line) for line in lines]
    # "Water level=3" has the same shape, but neither tags nor a time.
    if lines and all(found and (found["tags"] or found["time"]) for found in influx):
        return [_influx_record(found) for found in influx if found]
    try:
        return _record(text)
    except RepeatedKey:
        records = [_record(line) for line in lines]
        if len({next(iter(record or ()), None) for record in records}) > 1:
            raise
        return [record for record in records if record]


def _record(text: str) -> Pairs | None:
    if "=" not in text:
        text = _COLON_AFTER_KEY.sub(r"\1=", text)
    pairs: list[tuple[str, list[str]]] = []
    for chunk in filter(str.strip, _CHUNK.findall(text)):
        key, equals, value = chunk.partition("=")
        if not equals:
            if not pairs:
                return None
            pairs[-1][1].append(chunk)  # level=3,21 is then no number, and is not read as 3
        elif "=" in value and (spaced := _spaced_pairs(chunk)):
            pairs += spaced
        else:
            pairs.append((key.strip(), [value]))
    record: Pairs = {}
    for key, parts in pairs:
        if not 0 < len(key) <= _LONGEST_KEY or not key.isprintable():
            return None
        if key in record:
            raise RepeatedKey(key)
        record[key] = _unquoted(",".join(parts).strip())
    return record or None


def _spaced_pairs(chunk: str) -> list[tuple[str, list[str]]]:
    """The pairs of `a=1 b=2`; none unless the whole chunk is such pairs."""
    pairs, at = [], 0
    while found := _SPACED_PAIR.match(chunk, at):
        pairs.append((found[1], [found[2]]))
        at = found.end()
    return pairs if at == len(chunk) else []


def _unquoted(value: str) -> str:
    return value[1:-1] if len(value) > 1 and value[0] == value[-1] == '"' else value


def _influx_record(line: re.Match[str]) -> Pairs:
    record = {"measurement": line["measurement"]} | dict(re.findall(_INFLUX_PAIR, line["tags"]))
    for key, value in re.findall(_INFLUX_PAIR, line["fields"]):
        record[key] = value[:-1] if re.fullmatch(r"-?\d++[iu]", value) else _unquoted(value)
    if line["time"]:
        record["time"] = line["time"]
    return {re.sub(r"\\(.)", r"\1", key): re.sub(r"\\(.)", r"\1", value) for key, value in record.items()}
