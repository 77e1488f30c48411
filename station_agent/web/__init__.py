"""The read-only station page and its API."""
