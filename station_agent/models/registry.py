"""The station's `models/` folder: which version of each model is active, and the ones to go back to.

    models/<name>/<version>.bundle
    models/<name>/history.json

A bundle is on disk before the history names it and is deleted only after the history has let go of it, and the
history is replaced in one step. So whenever the process dies, the active version is there and whole.
"""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec

from station_agent.durable import PARTIAL_SUFFIX, sync_folder, write_durably
from station_agent.errors import InputError, StationError, suggestion
from station_agent.languages import Text, os_cause
from station_agent.models import archive
from station_agent.models.archive import read_manifest
from station_agent.models.manifest import Manifest, check_name

EARLIER_KEPT = 5
FAILURES_REMEMBERED = 20
WAITING_KEPT = 3  # added but not active: they may be in the middle of their self-test

_HISTORY = "history.json"


class History(msgspec.Struct, frozen=True):
    active: str | None = None
    earlier: tuple[str, ...] = ()  # newest first
    failed: tuple[str, ...] = ()  # at run time. One comes back only by name, and after a new self-test


class Registry:
    def __init__(self, folder: Path) -> None:
        self.revision = 0  # grows whenever this object changes a model's history
        self.folder = folder

    def names(self) -> list[str]:
        """The models that have an active version."""
        return sorted(path.parent.name for path in self.folder.glob(f"*/{_HISTORY}"))

    def history(self, name: str) -> History:
        path = self._folder_of(name) / _HISTORY
        try:
            return msgspec.json.decode(path.read_bytes(), type=History)
        except FileNotFoundError:
            return History()
        except (msgspec.DecodeError, UnicodeError) as error:
            raise StationError(
                Text(
                    f"{path} is damaged. Install the model '{name}' again.", f"{path} 已损坏。请重新安装模型“{name}”。"
                )
            ) from error

    def path(self, name: str, version: str) -> Path:
        if not version.isalnum() or len(version) != archive.VERSION_LENGTH:
            raise InputError(
                Text(
                    f"{version[:40]!r} is not a model version. `station-agent models` lists them.",
                    f"{version[:40]!r} 不是模型版本号。可用 `station-agent models` 查看各版本。",
                )
            )
        return self._folder_of(name) / f"{version}.bundle"

    def active_path(self, name: str) -> Path | None:
        version = self.history(name).active
        return self.path(name, version) if version else None

    def active(self, name: str) -> Manifest | None:
        path = self.active_path(name)
        return read_manifest(path) if path else None

    def set_aside(self, name: str) -> list[str]:
        """The versions still on disk that are neither active nor earlier: failed, left by a rollback, or untested."""
        history = self.history(name)
        found = (path.stem for path in self._folder_of(name).glob("*.bundle"))
        return sorted(version for version in found if version not in (history.active, *history.earlier))

    def add(self, source: Path) -> Manifest:
        """Verify a bundle and keep a copy, without changing which version is active."""
        content = archive.read_file(source)
        manifest = archive.manifest_in(content, source)
        with self._locked():
            self._folder_of(manifest.name).mkdir(exist_ok=True)
            sync_folder(self.folder)
            self._prune(manifest.name, self._history_or_empty(manifest.name))
            write_durably(self.path(manifest.name, manifest.version), content)
        return manifest

    def activate(self, name: str, version: str) -> Manifest:
        """Make an added version the active one. Doing so for one that failed gives it another chance."""
        with self._locked():
            manifest = read_manifest(self.path(name, version))
            old = self._history_or_empty(name)
            earlier = [v for v in (old.active, *old.earlier) if v and v != version]
            failed = tuple(v for v in old.failed if v != version)
            self._save(name, History(version, tuple(earlier[:EARLIER_KEPT]), failed))
        return manifest

    def discard(self, name: str, version: str) -> None:
        """Delete an added version that was refused, unless it is one of those kept."""
        with self._locked():
            history = self._history_or_empty(name)
            if version not in (history.active, *history.earlier):
                self.path(name, version).unlink(missing_ok=True)

    def rollback(self, name: str, version: str | None = None) -> Manifest:
        """Go back to `version`, or else one step. Naming the active version changes nothing, so a repeat is safe."""
        with self._locked():
            history = self.history(name)
            if history.active is None:
                raise InputError(f"No model named '{name}' is installed. {suggestion(name, self.names())}")
            if version is None:
                if manifest := self._step_back(name, history):
                    return manifest
                aside = ", ".join(self.set_aside(name))
                cure = f", or name one that was set aside with --to: {aside}" if aside else ""
                raise InputError(f"Model '{name}' has no earlier version to go back to. Install another bundle{cure}.")
            if version == history.active:
                return read_manifest(self.path(name, version))
            if version not in history.earlier:
                why = "failed when it ran" if version in history.failed else "is not an earlier version kept here"
                kept = ", ".join(history.earlier) or "none"
                raise InputError(f"Version {version[:40]!r} of model '{name}' {why}. Earlier versions: {kept}.")
            return self._return_to(name, version, history)

    def mark_failed(self, name: str, version: str, to: str | None = None) -> Manifest | None:
        """Record a failure at run time, and return the earlier version that took over: `to`, or else the one before.

        With nothing to go back to, the version stays active and unmarked: its next run may work.
        """
        with self._locked():
            old = self.history(name)
            if old.active is None:
                return None
            failed = (version, *(v for v in old.failed if v != version))[:FAILURES_REMEMBERED]
            history = History(old.active, tuple(v for v in old.earlier if v != version), failed)
            if version == old.active:
                return (
                    self._return_to(name, to, history)
                    if to and to in history.earlier
                    else self._step_back(name, history)
                )
            if history != old:
                self._save(name, history)
        return None

    def clear_failure(self, name: str, version: str) -> None:
        """Take back the mark of a version that has just worked."""
        if version in self.history(name).failed:
            with self._locked():
                old = self.history(name)
                self._save(name, History(old.active, old.earlier, tuple(v for v in old.failed if v != version)))

    def _step_back(self, name: str, history: History) -> Manifest | None:
        for version in history.earlier:
            with suppress(InputError):  # the card has damaged this one: try the one before
                return self._return_to(name, version, history)
        return None

    def _return_to(self, name: str, version: str, history: History) -> Manifest:
        manifest = read_manifest(self.path(name, version))
        # The versions left behind are forgotten, so that a second rollback goes further back, not forward again.
        self._save(name, History(version, history.earlier[history.earlier.index(version) + 1 :], history.failed))
        return manifest

    def _history_or_empty(self, name: str) -> History:
        """The history, or an empty one if it is damaged, since installing a model is the cure for that."""
        try:
            return self.history(name)
        except StationError:
            return History()

    def _save(self, name: str, history: History) -> None:
        write_durably(self._folder_of(name) / _HISTORY, msgspec.json.encode(history))
        self.revision += 1
        self._prune(name, history)

    def _prune(self, name: str, history: History) -> None:
        folder = self._folder_of(name)
        waiting = [path for path in folder.glob("*.bundle") if path.stem not in (history.active, *history.earlier)]
        waiting.sort(key=lambda path: path.stat().st_mtime_ns, reverse=True)
        for path in (*waiting[WAITING_KEPT:], *folder.glob(f".*{PARTIAL_SUFFIX}")):
            path.unlink()

    def _folder_of(self, name: str) -> Path:
        check_name(name)
        return self.folder / name

    @contextmanager
    def _locked(self) -> Iterator[None]:
        """One change at a time, across threads and processes. Readers need no lock."""
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            sync_folder(self.folder.parent)
            descriptor = os.open(self.folder, os.O_RDONLY)
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX)
                yield
            finally:
                os.close(descriptor)
        except OSError as error:
            raise StationError(
                Text(
                    f"Cannot write to {self.folder}: {error.strerror}.",
                    f"无法写入 {self.folder}：{os_cause(error).zh}。",
                )
            ) from error
