"""The office's public keys. They are read without the cryptography library, which the resident process does without."""

import base64
import re
from pathlib import Path

from station_agent.errors import InputError
from station_agent.languages import Text, os_cause

# RFC 8410: every Ed25519 public key is these twelve bytes of DER, here in base64, and then the key itself.
_PEM = re.compile(rb"-----BEGIN PUBLIC KEY-----\s+MCowBQYDK2VwAyEA([A-Za-z0-9+/]{43}=)\s+-----END PUBLIC KEY-----")
_LARGEST_BYTES = 4096


def read_public_key(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            content = file.read(_LARGEST_BYTES)
    except OSError as error:
        raise InputError(
            Text(
                f"{path}: the trusted key cannot be read ({error.strerror}). Copy deploy.pub there.",
                f"无法读取受信任的公钥 {path}（{os_cause(error).zh}）。请将 deploy.pub 复制到该位置。",
            )
        ) from None
    if b"PRIVATE KEY" in content:
        raise InputError(
            Text(
                f"{path}: this is the private key, which must stay in the office. Put deploy.pub here.",
                f"{path} 是私钥，私钥只能保存在中心。请改放 deploy.pub。",
            )
        )
    if found := _PEM.search(content):
        return base64.b64decode(found[1])
    raise InputError(
        Text(
            f"{path}: this is not an Ed25519 public key. Use the deploy.pub of `station-deploy keygen`.",
            f"{path} 不是 Ed25519 公钥。请使用 `station-deploy keygen` 生成的 deploy.pub。",
        )
    )
