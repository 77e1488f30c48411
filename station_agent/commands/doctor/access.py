"""Files, serial ports, devices and the page's port. No bus is opened, and no device that the agent polls is called."""

import grp
import os
import pwd
import shutil
import socket
import stat
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from station_agent.commands.doctor.finding import Finding
from station_agent.config.schema import Config, Source
from station_agent.sources.interface import Files, NetworkDevice, Program, SerialPort
from station_agent.uplink.status import Status

Trouble = tuple[str, str]  # what is wrong, and the fix

_CONNECT_WITHIN_S = 3
_NUMBERED_PORTS = ("/dev/ttyUSB", "/dev/ttyACM")
_READ_WRITE = os.R_OK | os.W_OK


def permissions(config: Config) -> Iterator[Finding]:
    yield _data_folder(config.station.data_dir)
    brokers = [config.mqtt, *(source.broker for source in config.sources.values())]
    secrets = [file for broker in brokers if broker for file in (broker.password_file, broker.key_file)]
    for file in dict.fromkeys([*secrets, config.web.password_file if config.web else None]):
        with suppress(OSError):
            if file and file.stat().st_mode & stat.S_IROTH:
                yield Finding("permissions", "warning", f"Every user can read {file}.", f"Run `chmod o-r {file}`.")


def ports(config: Config, status: Status | None, *, running: bool) -> Iterator[Finding]:
    for name, source in config.sources.items():
        failure = _cannot_reach(source, _agents_user(config), may_connect=not running)
        reported = [each for each in status.problems if each.startswith(f"Source {name}: ")] if status else []
        if failure:
            yield Finding("ports", "failed", f"Source {name}: {failure[0]}", failure[1])
        elif reported:
            fix = f"Check its power, cable and settings. `station-agent probe {name}` shows what it sends."
            yield Finding("ports", "failed" if source.is_polled else "warning", reported[0], fix)
        elif isinstance(port := source.settings.needs, SerialPort) and str(port.path).startswith(_NUMBERED_PORTS):
            found = f"Source {name}: {port.path} gets another number when its adapter is plugged in again."
            yield Finding("ports", "warning", found, "Name it by its path in /dev/serial/by-id/, or by-path/.")
        elif source.settings.needs:
            yield Finding("ports", "ok", f"Source {name} can be reached.")
    if config.web:
        yield _page(config.web.address, config.web.url, running)


def _data_folder(folder: Path) -> Finding:
    try:
        nearest = next(each for each in (folder, *folder.absolute().parents) if each.exists())
        owner = nearest.stat().st_uid
        if os.statvfs(nearest).f_flag & os.ST_RDONLY:
            fix = "See `sudo dmesg`: Linux does this to a failing card. Back up, then run fsck or replace the card."
            return Finding("permissions", "failed", f"The disk of {folder} is mounted read-only.", fix)
        if os.access(nearest, _READ_WRITE | os.X_OK):
            files = folder.rglob("*") if owner else ()
            if foreign := next((file for file in files if not _may_use(file, owner)), None):
                fix = f"Run `sudo chown -R {_user_name(owner)} {folder}`."
                return Finding("permissions", "failed", f"{_user_name(owner)} cannot write {foreign}.", fix)
            return Finding("permissions", "ok", f"{folder} can be written.")
    except PermissionError:
        pass
    fix = "If it belongs to the service's user, run this with sudo. Otherwise name another data_dir."
    return Finding("permissions", "failed", f"This user cannot write {folder}.", fix)


def _cannot_reach(source: Source, user: int, *, may_connect: bool) -> Trouble | None:
    match source.settings.needs:
        case Program(name, folder):
            return _program(name, folder)
        case Files(path) if not os.access(path, os.R_OK):
            return f"{path} is not there, or cannot be read.", "Correct `path`, or let the agent's user read it."
        case NetworkDevice(url, address) if may_connect:  # many gateways take one connection only, and drop the older
            return _network_device(url, address)
        case SerialPort(path):
            return _serial_port(path, user)
    return None


def _program(name: str, folder: str) -> Trouble | None:
    if shutil.which(Path(folder, name) if "/" in name else name):
        return None
    return f"{name} is missing or not executable.", "Give its full path, and run `chmod +x` on it."


def _network_device(url: str, address: tuple[str, int]) -> Trouble | None:
    try:
        socket.create_connection(address, _CONNECT_WITHIN_S).close()
    except (OSError, UnicodeError) as error:
        cause = str(getattr(error, "strerror", None) or error).lower()
        return f"{url} does not answer ({cause}).", "Check the url, and the device's power and network."
    return None


def _serial_port(port: Path, user: int) -> Trouble | None:
    if not port.exists():
        present = ", ".join(map(str, sorted(Path("/dev/serial/by-id").glob("*")))) or "none"
        return f"{port} is not there.", f"Plug the adapter in, or correct the url. Adapters found: {present}."
    if not port.is_char_device():
        return f"{port} is not a serial port.", "Name a port in /dev/serial/by-id/."
    if not _may_use(port, user):
        fix = f"Run `sudo usermod -aG {grp.getgrgid(port.stat().st_gid).gr_name} {_user_name(user)}`, then restart it."
        return f"{_user_name(user)} may not use {port}.", fix
    return None


def _page(address: tuple[str, int], url: str, running: bool) -> Finding:
    host, port = address
    try:
        if running:
            local = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
            socket.create_connection((local, port), _CONNECT_WITHIN_S).close()
        else:
            socket.create_server(address, family=socket.AF_INET6 if ":" in host else socket.AF_INET).close()
    except OSError as error:
        cause = os.strerror(error.errno).lower() if error.errno else "no answer"
        fix = f"Change `listen` in [web], or stop the program that `sudo ss -ltnp sport = :{port}` names."
        return Finding("ports", "failed", f"The station page cannot be served at {url} ({cause}).", fix)
    return Finding("ports", "ok", f"The station page's port {port} is {'open' if running else 'free'}.")


def _agents_user(config: Config) -> int:
    with suppress(OSError):
        return config.station.data_dir.stat().st_uid
    return os.geteuid()


def _may_use(path: Path, user: int) -> bool:
    """Whether that user may read and write it. With sudo, trying it ourselves would prove nothing."""
    if user == os.geteuid():
        return os.access(path, _READ_WRITE) or not path.exists()
    try:
        found, account = path.stat(), pwd.getpwuid(user)
    except (FileNotFoundError, KeyError):  # it has just gone; or systemd made the user, who is unknown while stopped
        return True
    in_group = found.st_gid in os.getgrouplist(account.pw_name, account.pw_gid)
    shift = 6 if found.st_uid == user else 3 if in_group else 0
    return user == 0 or found.st_mode >> shift & _READ_WRITE == _READ_WRITE


def _user_name(user: int) -> str:
    try:
        return pwd.getpwuid(user).pw_name
    except KeyError:
        return str(user)
