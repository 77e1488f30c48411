"""Signed commands from the office. docs/remote-protocol.md describes the exchange."""
