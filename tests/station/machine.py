"""An emulated board: one Cortex-A53, 512 MB, a disk with a volatile cache, a USB port, and a link to one address."""

import base64
import json
import socket
import subprocess
import time
from contextlib import suppress

from support.waiting import wait_until

BROKER = "10.0.2.100:1883"  # all that the guest can reach
SHARED = "/mnt"  # where it finds the host's files, which it cannot change
PATIENCE_S = 1800  # the emulator is slow, and slower still on a busy computer

_QUICKER = "nokaslr kpti=0 norandmaps init_on_alloc=0 audit=0"  # hardening of the kernel that is dear to emulate


class Card:
    """A disk that keeps only what it was told to flush.

    The host's own cache outlives a killed emulator, and would keep every write. So writes wait in nbdkit's cache, which
    is killed too.
    """

    def __init__(self, image):
        self.address = image.with_suffix(".socket")
        self.address.unlink(missing_ok=True)
        server = ["nbdkit", "--foreground", "--exit-with-parent", "--unix", self.address]
        cache = ["cache=writeback", "cache-min-block-size=4096"]
        self._process = subprocess.Popen([*server, "--filter=cache", "file", image, *cache], stderr=subprocess.DEVNULL)
        self.url = f"nbd+unix://?socket={self.address}"
        wait_until(self.address.exists)

    def cut_power(self):
        self._process.kill()
        self._process.wait()


class Channel:
    """Requests and answers in lines of JSON, as the emulator's monitor and the guest agent both take them."""

    def __init__(self, path):
        self._socket = socket.socket(socket.AF_UNIX)
        wait_until(lambda: self._socket.connect_ex(str(path)) == 0)
        self._socket.settimeout(PATIENCE_S)
        self._lines = self._socket.makefile("rb")

    def ask(self, request, **arguments):
        self._socket.sendall(json.dumps({"execute": request, "arguments": arguments}).encode() + b"\n")
        for answer in map(json.loads, self._lines):
            assert "error" not in answer, answer
            if "return" in answer:
                return answer["return"]
        raise ConnectionError("the emulator has ended")

    def close(self):
        self._lines.close()
        self._socket.close()


class Machine:
    """`folder` holds disk.img and shared/, and gets console.log. `system` holds the kernel."""

    def __init__(self, folder, system, broker_port, serial_port):
        self.folder, self.shared = folder, folder / "shared"
        self._emulator = None
        link = f"guestfwd=tcp:{BROKER}-cmd:socat - TCP:127.0.0.1:{broker_port},,nodelay"
        self._options = [
            *("-machine", "virt", "-cpu", "cortex-a53", "-smp", "1", "-m", "512", "-nodefaults", "-display", "none"),
            *("-kernel", system / "vmlinuz", "-initrd", system / "initrd", "-no-reboot"),
            *("-append", f"root=/dev/vda rootfstype=ext4 rw console=ttyAMA0 quiet panic=-1 {_QUICKER}"),
            *("-chardev", f"file,id=console,path={folder}/console.log,append=on", "-serial", "chardev:console"),
            *("-qmp", f"unix:{folder}/monitor.socket,server=on,wait=off"),
            *("-chardev", f"socket,id=guest,path={folder}/guest.socket,server=on,wait=off"),
            *("-device", "virtio-serial", "-device", "virtserialport,chardev=guest,name=org.qemu.guest_agent.0"),
            *("-netdev", f"user,id=link,restrict=on,ipv6=off,{link}", "-device", "virtio-net,netdev=link,romfile="),
            *("-virtfs", f"local,path={self.shared},mount_tag=shared,security_model=none,readonly=on"),
            *("-device", "virtio-rng", "-device", "qemu-xhci", "-chardev", f"serial,id=bus,path={serial_port}"),
            *("-device", "usb-serial,id=adapter,chardev=bus,serial=PROBE1"),
        ]

    def power_on(self):
        self._card = Card(self.folder / "disk.img")
        disk = ["-drive", f"file={self._card.url},format=raw,if=virtio"]
        with (self.folder / "console.log").open("a") as log:
            # setpriv: it must not outlive a test that is killed.
            command = ["setpriv", "--pdeathsig", "KILL", "qemu-system-aarch64", *self._options, *disk]
            self._emulator = subprocess.Popen(command, stdin=subprocess.DEVNULL, stderr=log)
        self._monitor, self._guest = Channel(self.folder / "monitor.socket"), Channel(self.folder / "guest.socket")
        self._monitor.ask("qmp_capabilities")
        self._guest.ask("guest-ping")

    def cut_power(self):
        if self._emulator:
            self._emulator.kill()
            self._card.cut_power()
            self._emulator.wait()
            self._emulator = None
            self._monitor.close()
            self._guest.close()

    def shut_down(self, verb):
        """`systemctl poweroff` or `reboot` in the guest. Either ends the emulator, where a board would start again."""
        with suppress(ConnectionError):
            self._guest.ask("guest-exec", path="systemctl", arg=[verb])
        assert self._emulator.wait(PATIENCE_S) == 0
        self.cut_power()

    def unplug_adapter(self):
        self._monitor.ask("device_del", id="adapter")

    def plug_adapter(self):
        self._monitor.ask("device_add", driver="usb-serial", id="adapter", chardev="bus", serial="PROBE1")

    def run(self, script, expect=0, patience_s=PATIENCE_S):
        """Run a script as the guest's root, and return what it printed."""
        arguments = ["-e", "-o", "pipefail", "-c", script]
        pid = self._guest.ask("guest-exec", path="bash", arg=arguments, **{"capture-output": True})["pid"]
        began = time.monotonic()
        while not (done := self._guest.ask("guest-exec-status", pid=pid))["exited"]:
            waited_s = time.monotonic() - began
            assert waited_s < patience_s, f"timed out: {script}"
            time.sleep(min(0.3 + waited_s / 8, 5))  # each question costs the guest a line in its journal
        out, errors = (base64.b64decode(done.get(key, "")).decode() for key in ("out-data", "err-data"))
        assert done.get("exitcode") == expect, f"{script}\nexit {done.get('exitcode')}\n{out}\n{errors}"
        return out
