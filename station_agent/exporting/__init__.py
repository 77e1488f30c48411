"""Stations' databases as tables, for `station-agent export` and `station_agent.readings`."""
