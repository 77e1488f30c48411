"""Between files and the detector: bundles and tables in, models and readings out. This part uses NumPy."""
