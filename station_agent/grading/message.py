"""The grade that a station publishes on grades/<name>."""

from collections.abc import Iterable

from msgspec import Struct, field

from station_agent.grading.standards import Standard
from station_agent.languages import NOTHING, Text, joined, zh_span, zh_unit
from station_agent.times import SECOND_MS, rough_age

_COMMA = Text(", ", "、")


class IndicatorState(Struct, kw_only=True):
    """An indicator's latest valid reading, in the standard's unit. All is None until there has been one."""

    channel: str
    unit: str
    counted: bool = True  # False: only the model reads it
    value: float | None = None
    qualifier: str = ""  # "<", ">" or "ND"
    modelled: bool = False  # from a soft sensor, not measured
    time_ms: int | None = None
    age_s: int | None = None
    fresh: bool = False
    water_class: int | None = field(default=None, name="class")
    class_at_worst: int | None = None
    position: float | None = None  # its place among its limits: class k covers k - 1 to k
    estimate: float | None = None  # the median of its last valid readings
    estimate_class: int | None = None


class GradeMessage(Struct, kw_only=True):
    """The class of the water, by the standard, and each indicator's part in it."""

    time: str
    standard: str
    water_body: str | None
    water_class: int | None = field(name="class")  # 1 is best; None until some indicator has had a valid reading
    label: str | None
    class_at_worst: int | None  # with each non-detect at its limit
    score: float | None  # the worst indicator's position among its limits; higher is worse
    decided_by: tuple[str, ...]  # the indicators in that class
    complete: bool  # False: read the class as "this class or worse"
    missing: tuple[str, ...]  # every indicator without a fresh value
    stale: tuple[str, ...]  # those of them that still count, at their last valid value
    estimated_class: int | None  # when incomplete: the class with each stale indicator at its recent median
    estimated_label: str | None
    unofficial: bool  # it counts an indicator that the official assessment leaves out
    summary: str = ""  # all this in sentences, in the station's language
    indicators: dict[str, IndicatorState]
    model: str | None = None  # the grader; it and the fields below are None in a message sent for a change
    model_class: int | None = None
    model_score: float | None = None
    model_unofficial: bool | None = None
    tendency: str | None = None
    unfamiliar: bool | None = None


def summarise(message: GradeMessage, standard: Standard) -> Text:
    """The grade in sentences."""
    if message.water_class is None:
        missing = _named(message.missing, standard)
        return Text(
            f"No class yet: there is no valid reading of {missing}.", f"暂无水质类别：{missing.zh}尚无有效读数。"
        )
    sentences = [_verdict(message, message.water_class, standard)]
    sentences += [_lack(_named([key], standard), message.indicators[key].age_s) for key in message.missing]
    if message.stale:
        stale, estimate = (
            _named(message.stale, standard),
            _class(message.estimated_class, message.estimated_label, standard),
        )
        sentences.append(
            Text(
                f"Estimated class, from the recent median of {stale}: {message.estimated_label}.",
                f"按{stale.zh}的近期中位数估计，水质为{estimate.zh}。",
            )
        )
    return joined(sentences, Text(" ", ""))


def _verdict(message: GradeMessage, water_class: int, standard: Standard) -> Text:
    name = _class(water_class, message.label, standard)
    parts = [Text(name, f"水质为{name.zh}")]
    may_be_bad = (message.class_at_worst or 0) > max(water_class, standard.acceptable)
    if water_class != standard.worst_class and (may_be_bad or not message.complete):
        parts.append(Text(" or worse", "或更差"))
    if message.unofficial:
        parts.append(Text(" (unofficial)", "（非正式评价）"))
    if water_class > 1:
        readings = joined(
            (_reading(_named([key], standard), message.indicators[key]) for key in message.decided_by), _COMMA
        )
        parts.append(Text(f", decided by {readings}", f"，定类指标：{readings.zh}"))
    return joined([*parts, Text(".", "。")], NOTHING)


def _class(water_class: int | None, label: str | None, standard: Standard) -> Text:
    if water_class and standard.is_unnamed(water_class):
        last = standard.label(water_class - 1)
        return Text(f"Worse than class {last}", f"劣 {last} 类")
    return Text(f"Class {label}", f" {label} 类")


def _named(keys: Iterable[str], standard: Standard) -> Text:
    """Indicators by their keys, and in Chinese by the standard's names for them."""
    known = standard.indicators
    return joined((Text(key, (known[key].name_zh if key in known else "") or key) for key in keys), _COMMA)


def _lack(name: Text, age_s: int | None) -> Text:
    if age_s is None:
        return Text(f"No valid reading of {name} yet.", f"{name.zh}尚无有效读数。")
    age = rough_age(age_s * SECOND_MS)
    return Text(
        f"No valid reading of {name} for {age}, so its last one still counts.",
        f"{name.zh}已有 {zh_span(age)}没有有效读数，仍按最后一次读数评价。",
    )


def _reading(name: Text, state: IndicatorState) -> Text:
    if state.value is None:
        reading = Text(f"{name} not detected", f"{name.zh}未检出")
    else:
        measured = f"{state.qualifier}{state.value:g} {state.unit}".rstrip()
        reading = Text(f"{name} {measured}", f"{name.zh} {zh_unit(measured)}")
    return Text(f"{reading} (modelled)", f"{reading.zh}（模型估算）") if state.modelled else reading
