"""Bringing the office's copy of a station's database up to date."""
