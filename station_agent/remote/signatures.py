"""Checking signatures. It is done in a child process: the cryptography library would add a fifth to the daemon."""

from contextlib import suppress

from station_agent.remote.protocol import signed_bytes, split


def verify(messages: list[bytes], keys: list[bytes]) -> list[bytes | None]:
    """For each message, the key that signed it."""
    return [next((key for key in keys if _signed_by(key, message)), None) for message in messages]


def _signed_by(key: bytes, message: bytes) -> bool:
    from cryptography.exceptions import InvalidSignature
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

    body, signature = split(message)
    with suppress(InvalidSignature):
        Ed25519PublicKey.from_public_bytes(key).verify(signature, signed_bytes(body))
        return True
    return False
