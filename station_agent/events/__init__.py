"""Noticing water that is unlike a station's own recent past.

`misses` compares each channel with what was expected of it, `sphere` makes one score of all the channels' misses, and
`episodes` turns scores into alarms. `detector` joins the three. All of it runs on plain floats, so the daemon can.
"""
