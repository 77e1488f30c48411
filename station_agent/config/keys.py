"""The office's public keys. They are read without the cryptography library, which the resident process does without."""

import base64
import re
from pathlib import Path

from station_agent.errors import InputError

# RFC 8410: every Ed25519 public key is these twelve bytes of DER, here in base64, and then the key itself.
_PEM = re.compile(rb"-----BEGIN PUBLIC KEY-----\s+MCowBQYDK2VwAyEA([A-Za-z0-9+/]{43}=)\s+-----END PUBLIC KEY-----")
_LARGEST_BYTES = 4096


def read_public_key(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            content = file.read(_LARGEST_BYTES)
    except OSError as error:
        raise InputError(f"{path}: the trusted key cannot be read ({error.strerror}). Copy deploy.pub there.") from None
    if b"PRIVATE KEY" in content:
        raise InputError(f"{path}: this is the private key, which must stay in the office. Put deploy.pub here.")
    if found := _PEM.search(content):
        return base64.b64decode(found[1])
    raise InputError(f"{path}: this is not an Ed25519 public key. Use the deploy.pub of `station-deploy keygen`.")
