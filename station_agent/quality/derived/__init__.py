"""Channels computed from other channels."""
