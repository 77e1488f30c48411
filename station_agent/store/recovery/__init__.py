"""Carrying on when the database cannot be used, and mending or replacing it."""
