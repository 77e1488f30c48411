"""What a grader's manifest says about it. Reading this needs no NumPy, so the resident process may."""

from typing import Literal

import msgspec
from msgspec import Struct

from station_agent.errors import InputError
from station_agent.grading.standards import Standard
from station_agent.languages import Text, zh
from station_agent.models.manifest import Manifest

PROGRAM = "grader"
MOST_INDICATORS = 100  # training time grows with the square of their number

# What the program reads; model_features.py computes each.
FeatureSet = Literal["worst_first", "each_position", "concentrations"]


class ClassInterval(Struct, frozen=True):
    """The scores of one class. A score between two intervals belongs to the nearer."""

    water_class: int
    low: float
    high: float


class Sphere(Struct, frozen=True, kw_only=True):
    """One class's sphere in the kernel's space, where a sample's similarity is its dot product with the centre."""

    water_class: int
    centre_norm: float  # the centre's dot product with itself
    surface: float  # the similarity of a sample on the surface
    trend_mean: (
        float  # the mean composite of the class's training samples; with the spread, it places a sample in its class
    )
    trend_spread: float  # their standard deviation


class FamiliarValues(Struct, frozen=True, kw_only=True):
    """The values of one input that are near some sample that the grader learnt from, in the standard's unit."""

    spans: tuple[tuple[float, float], ...]  # each from its lowest to its highest value
    middle: float  # the first samples' median; an update widens the spans by this and `reach`
    reach: float  # how far from a sample a value is still near it, at least


class GraderDetails(Struct, frozen=True, kw_only=True):
    standard: Standard  # with only the indicators that the model reads, in its order
    features: FeatureSet
    typical_positions: tuple[float, ...] = ()  # each_position: what stands in for an indicator that was not measured
    intervals: tuple[ClassInterval, ...]
    spheres: tuple[Sphere, ...] = ()  # none for a network
    familiar: dict[str, FamiliarValues] = {}  # by key, for spheres that learnt from the user's samples
    weights: dict[str, float] = {}  # each indicator's share of the score


def grader_details(manifest: Manifest, standard: Standard | None = None) -> GraderDetails:
    """Read a grader's details. Refuses another kind of model, and one not made for `standard` if that is given."""
    if manifest.kind != "grader":
        raise InputError(
            Text(
                f"The model '{manifest.name}' is a {manifest.kind.replace('_', ' ')}, not a grader. "
                "Make one with `station-train grader`.",
                f"模型“{manifest.name}”不是水质评价模型。请用 `station-train grader` 训练一个。",
            )
        )
    try:
        details = msgspec.convert(manifest.details, GraderDetails)
    except msgspec.ValidationError as error:
        raise damaged(manifest.name, error) from None
    if flaw := _flaw(details):
        raise damaged(manifest.name, flaw)
    if standard is not None:
        _check_made_for(manifest.name, details.standard, standard)
    return details


def damaged(name: str, flaw: object) -> InputError:
    return InputError(
        Text(
            f"The grader '{name}' is damaged ({flaw}). Train it again.",
            f"评价模型“{name}”已损坏（{zh(flaw)}）。请重新训练。",
        )
    )


def _flaw(details: GraderDetails) -> str | None:
    indicators, classes = details.standard.indicators.values(), [each.water_class for each in details.intervals]
    if not 0 < len(indicators) <= MOST_INDICATORS or not all(indicator.sides for indicator in indicators):
        return f"it does not read 1 to {MOST_INDICATORS} indicators that have limits"
    if not classes or classes != [k for k in range(1, details.standard.worst_class + 1) if k in classes]:
        return "its intervals are not of the standard's classes"
    if details.spheres and [sphere.water_class for sphere in details.spheres] != classes:
        return "its spheres do not match its intervals"
    if details.features == "each_position" and len(details.typical_positions) != len(indicators):
        return "its typical positions do not match its indicators"
    if not all(familiar.spans for familiar in details.familiar.values()):
        return "an input has no familiar values"
    return None


def _check_made_for(name: str, own: Standard, wanted: Standard) -> None:
    if (own.name, own.water_body) != (wanted.name, wanted.water_body):
        raise InputError(
            Text(
                f"The grader '{name}' was made for {own.full_title}, not {wanted.full_title}. "
                "Name the standard and water body it was made for, or train another with `station-train grader`.",
                f"评价模型“{name}”适用于 {own.full_title}，而不是 {wanted.full_title}。"
                "请改用它适用的标准和水体类型，或用 `station-train grader` 重新训练。",
            )
        )
    for key, indicator in own.indicators.items():
        now = wanted.indicators.get(key)
        if now is None or (now.sides, now.unit, wanted.labels) != (indicator.sides, indicator.unit, own.labels):
            raise InputError(
                Text(
                    f"The grader '{name}' was made for other limits of '{key}' than {wanted.title} now has. "
                    "Train it again.",
                    f"评价模型“{name}”训练时“{key}”的限值与 {wanted.title} 现在的限值不同。请重新训练。",
                )
            )
