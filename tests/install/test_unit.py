import shutil
import subprocess
import sys

import pytest

from support.installation import SYSTEMD

UNIT = SYSTEMD / "station-agent.service"

pytestmark = pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="needs systemd-analyze")


def analyze(*arguments):
    return subprocess.run(["systemd-analyze", *arguments], capture_output=True, text=True)


@pytest.mark.parametrize(("key", "valid"), [("WatchdogSec", True), ("WatchdogSecs", False)])
def test_systemd_accepts_the_unit_and_would_notice_a_misspelt_key(tmp_path, key, valid):
    text = UNIT.read_text().replace("WatchdogSec", key)
    for program in ("/opt/station-agent/current/bin/station-agent", "/bin/kill"):  # verify wants them to exist
        text = text.replace(program, sys.executable)
    (tmp_path / UNIT.name).write_text(text)
    done = analyze("verify", "--recursive-errors=no", tmp_path / UNIT.name)
    assert (done.returncode == 0) == valid, done.stderr


def test_the_exposure_is_under_2_5():
    done = analyze("security", "--offline=true", "--threshold=24", UNIT)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "Overall exposure level" in done.stdout
