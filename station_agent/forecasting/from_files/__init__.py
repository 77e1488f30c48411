"""Between files and the forecasting logic: bundles and tables in, models and series out."""
