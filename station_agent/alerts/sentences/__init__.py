"""Everything an alert can say, as an English and a Chinese sentence under a key."""

from station_agent.alerts.sentences import events, links, models, rules, sensors, system
from station_agent.languages import Language, Text, zh_span
from station_agent.records import NOT_DETECTED, QUALIFIERS

_SENTENCES = (
    rules.SENTENCES | sensors.SENTENCES | models.SENTENCES | system.SENTENCES | links.SENTENCES | events.SENTENCES
)


_SPANS = ("age", "within", "expiry")  # the words that are lengths of time, such as 30m
_FEWEST_DIGITS, _MOST_DIGITS = 4, 12


def sentence(language: Language, key: str, **words: object) -> str:
    if language == "zh":
        words |= {name: zh_span(words[name]) for name in _SPANS if name in words}
        words |= {name: word.zh for name, word in words.items() if isinstance(word, Text)}
    return _SENTENCES[key][language == "zh"].format(**words)


def amount(
    value: float, unit: str | None, qualifier: int = 0, *, beside: float | None = None, exact: bool = False
) -> str:
    """A value with its unit, to three decimals or four digits, whichever says more.

    It gets more where that would round it onto, or across, the limit that it stands `beside`. `exact` keeps seven.
    """
    if qualifier == NOT_DETECTED:
        return "ND"
    whole_digits = len(f"{abs(value):.0f}") if abs(value) >= 1 else 0
    for digits in range(7 if exact else min(max(_FEWEST_DIGITS, whole_digits + 3), 7), _MOST_DIGITS + 1):
        shown = f"{value:.{digits}g}"
        if beside is None or (float(shown) > beside, float(shown) < beside) == (value > beside, value < beside):
            break
    return f"{QUALIFIERS[qualifier]}{shown} {unit or ''}".rstrip()
