"""Opening a payload, which is done only once it has the digest that the office signed."""

import zlib
from contextlib import suppress
from pathlib import Path

import msgspec

from station_agent.errors import InputError
from station_agent.models import archive
from station_agent.models.registry import Registry
from station_agent.remote.protocol import LARGEST_TABLE_BYTES, Blob, Push
from station_agent.weather import bulletin

_STEP_BYTES = 4096  # zlib expands a thousandfold at most


def add_bundle(path: Path, blob: Blob | None, push: Push, to: Path) -> None:
    manifest = archive.manifest_in(signed_content(path, blob), Path(f"{push.name}.bundle"))
    if (manifest.name, manifest.version) != (push.name, push.version):
        raise InputError(f"The bundle is '{manifest.name}' {manifest.version}, not the one that the command names.")
    Registry(to).add(path)


def add_bulletin(path: Path, blob: Blob | None, to: Path) -> None:
    try:
        bulletin.keep(to, msgspec.json.decode(signed_content(path, blob), type=bulletin.Bulletin))
    except msgspec.DecodeError as error:
        raise InputError(f"It is not a weather forecast ({error}). Send it with `station-deploy weather`.") from None


def unpack_table(path: Path, blob: Blob | None, file_name: str) -> str:
    """Decompress a table into a file that has its own name, and return the path."""
    if Path(file_name).name != file_name or file_name in ("", ".."):
        raise InputError(f"{file_name!r} is not a plain file name.")
    table = path.with_name("table") / file_name
    table.parent.mkdir(exist_ok=True)
    reader = zlib.decompressobj()
    with table.open("wb") as file, suppress(zlib.error):
        packed = signed_content(path, blob)
        for at in range(0, len(packed), _STEP_BYTES):
            file.write(reader.decompress(packed[at : at + _STEP_BYTES]))
            if file.tell() > LARGEST_TABLE_BYTES:
                raise InputError(f"{file_name} is larger than {LARGEST_TABLE_BYTES >> 20} MiB. Send it in pieces.")
    if not reader.eof:
        raise InputError(f"{file_name} is not compressed with zlib. Send it with `station-deploy send`.")
    return str(table.absolute())


def signed_content(path: Path, blob: Blob | None) -> bytes:
    content = path.read_bytes() if blob else b""
    if not content or Blob.of(content) != blob:
        raise InputError("Its payload was altered on the way: it is not the one that was signed.")
    return content
