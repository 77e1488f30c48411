"""Feeds: the office's copies, passed on to PostgreSQL, SensorThings and HJ 212 platforms. See docs/feeds.md."""
