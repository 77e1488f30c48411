"""Looking for what would keep a station from working, without touching what a running agent uses."""
