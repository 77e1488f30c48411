"""Fitting the hydrological model of station_agent.forecasting.long_range. Start at `fitting`."""
