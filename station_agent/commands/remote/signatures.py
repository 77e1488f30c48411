"""Checking signatures. Imported only in a child process: the cryptography library would add a fifth to the daemon."""

from contextlib import suppress

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

from station_agent.commands.remote.protocol import signed_bytes, split


def verify(messages: list[bytes], keys: list[bytes]) -> list[bool]:
    """For each message, whether one of the keys signed it."""
    trusted = [Ed25519PublicKey.from_public_bytes(key) for key in keys]
    return [any(_signed_by(key, message) for key in trusted) for message in messages]


def _signed_by(key: Ed25519PublicKey, message: bytes) -> bool:
    body, signature = split(message)
    with suppress(InvalidSignature):
        key.verify(signature, signed_bytes(body))
        return True
    return False
