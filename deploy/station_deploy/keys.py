"""The office's signing key."""

import os
import secrets
from pathlib import Path

import msgspec
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from station_agent.errors import InputError
from station_agent.remote.protocol import AnyAction, Blob, Command, join, signed_bytes, split
from station_agent.times import now_ms

_LARGEST_BYTES = 64 * 1024


def write_keys(folder: Path) -> tuple[Path, Path]:
    """The private file and the public one."""
    private, public = folder / "deploy.key", folder / "deploy.pub"
    if existing := next((path for path in (private, public) if path.exists()), None):
        raise InputError(f"{existing} is already there, and stations may trust it. Name another folder with --out.")
    folder.mkdir(parents=True, exist_ok=True)
    key, pem = Ed25519PrivateKey.generate(), serialization.Encoding.PEM
    with open(private, "xb", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
        file.write(key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()))
    public.write_bytes(key.public_key().public_bytes(pem, serialization.PublicFormat.SubjectPublicKeyInfo))
    return private, public


class Signer:
    def __init__(self, path: Path, valid_for_ms: int) -> None:
        self._key = _read_key(path)
        self._valid_for_ms = valid_for_ms

    def sign(self, station: str, action: AnyAction, payload: bytes = b"", issued_ms: int | None = None) -> bytes:
        issued_ms = issued_ms or now_ms()
        command = Command(
            station=station,
            nonce=secrets.token_hex(8),
            issued_ms=issued_ms,
            expires_ms=issued_ms + self._valid_for_ms,
            action=action,
            payload=Blob.of(payload) if payload else None,
        )
        body = msgspec.json.encode(command)
        message = join(body, self._key.sign(signed_bytes(body)))
        try:
            split(message)
        except InputError as error:
            raise InputError(f"This command cannot be sent. {error} Shorten its options.") from None
        return message


def _read_key(path: Path) -> Ed25519PrivateKey:
    try:
        with path.open("rb") as file:
            key = serialization.load_pem_private_key(file.read(_LARGEST_BYTES), password=None)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. `station-deploy keygen` makes a key.") from None
    except (ValueError, TypeError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, Ed25519PrivateKey):
        raise InputError(f"{path}: this is not an unencrypted Ed25519 private key. Give --key the file deploy.key.")
    return key
