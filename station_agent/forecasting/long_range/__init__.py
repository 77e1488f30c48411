"""Months and years ahead: a hydrological model of the site, and the questions that are put to it.

hydrology (the level from the drivers) -> fitted (its place in a bundle) -> weather_years -> scenario, solve, outlook
"""
