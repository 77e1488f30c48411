"""Forecasts of a level, a depth or a flow. Start at `replay`, through which every forecast goes.

    readings -> daily -> series -> glitches, datum -> known -> a method (auto or papers) -> intervals -> issue

Arrays have a row for each period (an hour, day, month or year). Where they have a column for each horizon, row t and
column h - 1 belong to the forecast that is issued at the end of period t for period t + h. A forecast is "verified"
once that later level has been observed. "Persistence" is the forecast that the level stays as it is.
"""
