"""The bundle's container: a ZIP file that ends with the SHA-256 of everything before it.

Members are read into memory, within limits, and never unpacked to disk.
"""

import hashlib
import io
import re
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

import msgspec

from station_agent.errors import InputError
from station_agent.languages import Text, os_cause, zh
from station_agent.models.manifest import FORMAT, Manifest, check_name

MAX_BYTES = 16 * 2**20  # of the file, and of its members together
MAX_JSON_BYTES = 2**20  # decoded JSON takes many times its size
MAX_MEMBERS = 4096
MAX_NESTING = 32  # far enough from Python's own limit that whatever holds a manifest can also write it
MANIFEST = "manifest.json"
MEMBER_NAME = re.compile(r"[\w-][\w.-]{0,99}(/[\w-][\w.-]{0,99}){0,2}", re.ASCII)
CHECKSUM_LENGTH = 64
VERSION_LENGTH = 12

_BLOCK_BYTES = 1 << 16
_DIRECTORY_ENTRY = b"PK\x01\x02"
_NESTED = (dict, list)
_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, OverflowError, UnicodeError, OSError)


class _Format(msgspec.Struct):
    """The one field that every version of the manifest has."""

    format: int


def pack(manifest: Manifest, members: Mapping[str, bytes]) -> bytes:
    """The same contents always give the same bytes."""
    fields = msgspec.structs.asdict(manifest)
    del fields["version"]  # it comes from the checksum
    compact = msgspec.json.encode(fields, enc_hook=lambda array: array.tolist())
    indented = msgspec.json.format(compact)  # twice the size, in a detector of many channels
    described = indented if len(indented) <= MAX_JSON_BYTES else compact
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in [(MANIFEST, described), *sorted(members.items())]:
            entry = zipfile.ZipInfo(name)  # dated 1980, not now
            entry.create_system, entry.external_attr = 3, 0o100644 << 16  # a plain Unix file, wherever it is written
            archive.writestr(entry, content, zipfile.ZIP_DEFLATED)
        archive.comment = bytes(CHECKSUM_LENGTH)
    body = buffer.getvalue()[:-CHECKSUM_LENGTH]
    return body + hashlib.sha256(body).hexdigest().encode()


def read_file(path: Path) -> bytes:
    with _opened(path) as file:
        return file.read(MAX_BYTES + 1)


def read_manifest(path: Path) -> Manifest:
    """Checks that the bundle is whole, within the limits and of a known format, but holds only its manifest."""
    with _opened(path) as file:
        return _unpack(file, path, only_manifest=True)[0]


def manifest_in(content: bytes, origin: Path) -> Manifest:
    """The same for a bundle in memory. A small one can unpack to more than the resident process should hold."""
    return _unpack(io.BytesIO(content), origin, only_manifest=True)[0]


def unpack(content: bytes, origin: Path) -> tuple[Manifest, dict[str, bytes]]:
    """The manifest, with its version, and the other members. `origin` is the file to name in a refusal."""
    return _unpack(io.BytesIO(content), origin, only_manifest=False)


def refusal(origin: Path, reason: object) -> InputError:
    return InputError(
        Text(
            f"{origin}: not a usable model bundle: {reason}. Copy it again, or make a new one with station-train.",
            f"{origin} 不是可用的模型包：{zh(reason)}。请重新复制，或用 station-train 重新生成。",
        )
    )


@contextmanager
def _opened(path: Path) -> Iterator[BinaryIO]:
    try:
        with path.open("rb") as file:
            yield file
    except OSError as error:
        raise InputError(
            Text(
                f"{path}: cannot read the model bundle: {error.strerror}. Check the path.",
                f"无法读取模型包 {path}：{os_cause(error).zh}。请检查路径。",
            )
        ) from error


def _unpack(file: BinaryIO, origin: Path, *, only_manifest: bool) -> tuple[Manifest, dict[str, bytes]]:
    try:
        checksum, intact = _scan(file)
        members = _read_members(file, only_manifest)
        described = _decode_manifest(members.pop(MANIFEST))
        if (found := msgspec.convert(described, _Format).format) > FORMAT:
            raise InputError(
                Text(
                    f"the bundle has format {found} and this station-agent reads format {FORMAT}. "
                    "Upgrade station-agent here, or train with the version installed here.",
                    f"模型包的格式为 {found}，而本站的 station-agent 只能读取格式 {FORMAT}。请升级本站程序，"
                    "或用与本站相同的版本训练。",
                )
            )
        if not intact:
            raise ValueError(Text("it was changed after it was written", "文件在生成后被改动过"))
        if found != FORMAT:
            raise ValueError(Text(f"there is no format {found}", f"不存在格式 {found}"))
        manifest = msgspec.convert(described, Manifest)
        check_name(manifest.name)
    except InputError as error:
        raise InputError(Text(f"{origin}: {error}", f"{origin}：{zh(error)}")) from error
    except (ValueError, msgspec.DecodeError) as error:
        raise refusal(origin, error) from error
    return msgspec.structs.replace(manifest, version=checksum[:VERSION_LENGTH]), members


def _decode_manifest(content: bytes) -> Any:
    with suppress(RecursionError):
        described = msgspec.json.decode(content)
        level = [described]
        for _ in range(MAX_NESTING):
            insides = (each.values() if isinstance(each, dict) else each for each in level if isinstance(each, _NESTED))
            level = [value for inside in insides for value in inside if isinstance(value, _NESTED)]
        if not level:
            return described
    raise ValueError(
        Text(f"its manifest is nested more than {MAX_NESTING} levels deep", f"清单的嵌套超过 {MAX_NESTING} 层")
    )


def _scan(file: BinaryIO) -> tuple[str, bool]:
    """The file's checksum, and whether it ends with it. Refuses a file that is past the limits."""
    digest, size, entries, tail = hashlib.sha256(), 0, 0, b""
    while block := file.read(_BLOCK_BYTES):
        if (size := size + len(block)) > MAX_BYTES:
            raise ValueError(Text(f"it is larger than {MAX_BYTES >> 20} MiB", f"文件超过 {MAX_BYTES >> 20} MiB"))
        # Counted in the raw bytes, because zipfile builds an object for every entry before anything can be checked.
        entries += (tail[1 - len(_DIRECTORY_ENTRY) :] + block).count(_DIRECTORY_ENTRY)
        held = tail + block
        digest.update(held[:-CHECKSUM_LENGTH])
        tail = held[-CHECKSUM_LENGTH:]
    if entries > MAX_MEMBERS:
        raise ValueError(Text(f"it has more than {MAX_MEMBERS:,} members", f"包内文件超过 {MAX_MEMBERS:,} 个"))
    return digest.hexdigest(), tail == digest.hexdigest().encode()


def _read_members(file: BinaryIO, only_manifest: bool) -> dict[str, bytes]:
    try:
        with zipfile.ZipFile(file) as archive:
            _check_entries(archive.infolist())
            wanted = [archive.getinfo(MANIFEST)] if only_manifest else archive.infolist()
            # read() without a size would inflate all that is there, whatever size the entry declares.
            return {entry.filename: archive.open(entry).read(entry.file_size) for entry in wanted}
    except _ZIP_ERRORS as error:
        raise ValueError(
            Text("it is cut short, damaged or another kind of file", "文件不完整、已损坏或类型不对")
        ) from error


def _check_entries(entries: list[zipfile.ZipInfo]) -> None:
    names = {entry.filename for entry in entries}
    if MANIFEST not in names:
        raise ValueError(Text(f"it has no {MANIFEST}", f"缺少 {MANIFEST}"))
    if len(names) < len(entries):
        raise ValueError(Text("two members have the same name", "包内有重名文件"))
    if sum(entry.file_size for entry in entries) > MAX_BYTES:
        raise ValueError(Text(f"it unpacks to more than {MAX_BYTES >> 20} MiB", f"解压后超过 {MAX_BYTES >> 20} MiB"))
    for entry in entries:
        if not MEMBER_NAME.fullmatch(entry.filename):
            raise ValueError(
                Text(
                    f"a member has the unsafe name {entry.filename[:80]!r}",
                    f"包内文件名 {entry.filename[:80]!r} 不安全",
                )
            )
        if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise ValueError(
                Text(f"{entry.filename} is compressed by an unsupported method", f"不支持 {entry.filename} 的压缩方式")
            )
        if entry.filename.endswith(".json") and entry.file_size > MAX_JSON_BYTES:
            raise ValueError(
                Text(
                    f"{entry.filename} is larger than {MAX_JSON_BYTES >> 20} MiB",
                    f"{entry.filename} 超过 {MAX_JSON_BYTES >> 20} MiB",
                )
            )
