"""The software that runs on a water station."""

__version__ = "0.2.0"
