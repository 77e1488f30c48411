"""The report of `station-train events`."""

from datetime import tzinfo
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, NDArray

from station_agent.events.band import expected_band
from station_agent.events.episodes import Episode
from station_agent.events.from_files.tables import History
from station_agent.events.model import ALARMS_PER_MONTH
from station_agent.times import HOUR_MS, from_ms
from station_training.events import summary
from station_training.events.train import Trained
from station_training.reports.charts import PALETTE, Canvas, axis_label, chart, few_dates
from station_training.reports.page import write_report
from station_training.run_record import RunRecord

_LISTED, _DRAWN, _MOST_PANELS = 12, 4, 4
_OVERVIEW_POINTS = 700
_COLOURS = {"water": PALETTE[1], "sensor": PALETTE[4], "storm": PALETTE[2]}


def write_events_report(path: Path, trained: Trained, history: History, record: RunRecord) -> None:
    count, rates = len(trained.episodes), summary.rates(trained)
    write_report(
        path,
        "events.html",
        record,
        title=f"Event detector: {trained.model.bundle.manifest.name}",
        subtitle="What this station's water usually does, and when it did something else.",
        headline_facts=[
            ("Days of history", trained.missed.days),
            ("Channels judged", len(trained.model.details.channels)),
            ("Events in it", count),
            ("Alarms a month to expect", summary.per_month(trained, count)),
        ],
        overview=_overview(trained, history.zone),
        rates=rates,
        default_row=[at for at, row in enumerate(rates.rows) if row[0] == ALARMS_PER_MONTH],
        largest=summary.episodes(trained, history.when, _LISTED),
        closeups=[
            (_closeup(trained, each, history.zone), f"{history.when(each.first_ms)}: {each.kind}.")
            for each in summary.largest(trained, _DRAWN)
        ],
        channels=summary.channels(trained),
        taught=[(history.when(first_ms), history.when(last_ms)) for first_ms, last_ms in trained.model.details.taught],
    )


@chart
def _overview(canvas: Canvas, trained: Trained, zone: tzinfo) -> None:
    """Each channel's lowest and highest values along the history, so that no spike is lost, and where events began."""
    channels, handles = trained.model.details.channels, {}
    for at, axes in enumerate(canvas.panels(len(channels), row_in=1.15, sharex=True)):
        times, values = map(np.array, trained.missed.record[channels[at].name])
        span_ms = max(3 * channels[at].interval_ms, (times[-1] - times[0]) // _OVERVIEW_POINTS)
        place = (times - times[0]) // span_ms
        lows, highs = np.full((2, place[-1] + 1), np.nan)
        np.fmin.at(lows, place, values)
        np.fmax.at(highs, place, values)
        along = _dates(times[0] + span_ms * (np.arange(len(lows)) + 0.5), zone)
        axes.fill_between(along, lows, highs, color=PALETTE[0], lw=0.7)
        for kind, colour in _COLOURS.items():
            own = [each for each in trained.episodes if each.kind == kind and at in [m.channel for m in each.moves]]
            if own:
                starts, edge = _dates([each.first_ms for each in own], zone), axes.get_xaxis_transform()
                [handles[kind]] = axes.plot(
                    starts, [1] * len(own), "v", ms=5, color=colour, label=kind, transform=edge, clip_on=False
                )
        axes.set_ylabel(_label(trained, at))
    if handles:
        canvas.legend(list(handles.values()))


@chart
def _closeup(canvas: Canvas, trained: Trained, episode: Episode, zone: tzinfo) -> None:
    moves, over_ms = episode.moves[:_MOST_PANELS], episode.over_ms or episode.last_ms
    channels = trained.model.details.channels
    margin_ms = max(HOUR_MS, over_ms - episode.first_ms, 16 * channels[moves[0].channel].interval_ms)
    start_ms, stop_ms = episode.first_ms - margin_ms, over_ms + margin_ms
    for move, axes in zip(moves, canvas.panels(len(moves), row_in=1.5, columns=2, sharex=True), strict=True):
        readings = trained.missed.record[channels[move.channel].name]
        times, lows, highs = zip(
            *expected_band(channels[move.channel], readings.between, start_ms, stop_ms), strict=True
        )
        axes.fill_between(_dates(times, zone), lows, highs, color="#566573", alpha=0.22, lw=0, label="Expected")
        shown = readings.between(start_ms, stop_ms)
        axes.plot(_dates(shown.times, zone), shown.values, color=PALETTE[0], lw=1.2, label="Measured")
        first, over = _dates([episode.first_ms, over_ms], zone)
        axes.axvspan(first, over, color=_COLOURS[episode.kind], alpha=0.15, lw=0, label="Alarm")
        axes.set_ylabel(_label(trained, move.channel))
        few_dates(axes)
    canvas.legend(axes.get_legend_handles_labels()[0])


def _label(trained: Trained, channel: int) -> str:
    quantity = trained.model.bundle.manifest.inputs[channel]
    return axis_label(quantity.name, quantity.unit)


def _dates(times_ms: ArrayLike, zone: tzinfo) -> NDArray[np.datetime64]:
    """As the station's clock shows them."""
    moments = [from_ms(int(each), zone).replace(tzinfo=None) for each in np.asarray(times_ms)]
    return np.array(moments, "datetime64[s]")
