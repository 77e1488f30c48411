"""station.toml."""
