"""A whole simulated station."""
