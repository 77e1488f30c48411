"""Learning a station's normal water from its own unlabelled history."""
